"""Advice. Each rule finds a typed cause, one pass ranks the causes, and their wording comes last."""
