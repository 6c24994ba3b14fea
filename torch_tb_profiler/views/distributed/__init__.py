"""The Distributed view."""
