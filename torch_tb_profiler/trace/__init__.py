"""The loader: bytes to typed event tables. Only this package knows Kineto's spellings."""
