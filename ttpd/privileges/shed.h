#pragma once

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For workers and janitors, as they start. Capabilities belong to a thread. */
static inline void privileges_shed(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capset, &header, none);
}
