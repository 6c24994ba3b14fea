"""What the host does: operators, modules and call stacks."""
