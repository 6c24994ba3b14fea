"""The HTTP routes, as WSGI applications, and the built frontend."""
