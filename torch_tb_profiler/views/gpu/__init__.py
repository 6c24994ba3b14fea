"""The GPU view, one module a section. Everything is for one device."""
