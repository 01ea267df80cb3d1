/* The control socket: where applications attach, and where ttpcli asks for reports and captures. */
#pragma once

#include "ttpd/daemon.h"

/* Each returns 0, or a negative errno once it has logged the cause and the remedy. */

/* Makes the run directory, and removes a socket that a dead daemon left in it. */
int control_claim(void);
int control_listen(struct control **opened, struct daemon *daemon);
void control_close(struct control *control);
