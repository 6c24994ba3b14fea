"""The Memory view. Everything is for one device."""
