"""Files, the terminal and sockets. Internal."""
