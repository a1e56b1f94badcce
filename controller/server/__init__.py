"""The daemon: many runs behind one control socket. It is handed its drivers."""
