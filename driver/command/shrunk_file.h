// Reading a mapped file past its new end raises SIGBUS. The library installs no signal handlers, so
// it is the command that turns this into a message and status 1.
#pragma once

void catch_shrunk_files(void);
