"""Raw columns to the tables of a `Trace`: merge, classify, nest and link."""
