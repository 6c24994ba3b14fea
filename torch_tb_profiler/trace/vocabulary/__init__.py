"""Every spelling of Kineto, PyTorch and the libraries below them. No code outside `trace/` matches a name."""
