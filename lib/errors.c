#include <errno.h>
#include <string.h>

#include "common/util.h"
#include "lib/ttp.h"

static const struct {
	int error;
	const char *text;
} explanations[] = {
	{ ENOTCONN, "ttpd is not running on this node; start it, or set TTP_RUNDIR to its folder" },
	{ EPERM, "no permission for ttpd's socket; join the group ttp, or use sudo" },
	{ EADDRINUSE,
	  "another application has that service or raw channel, or it is kept for another user; "
	  "stop that application, or pick another" },
	{ ENETDOWN, "this node has no configuration yet; check that fabricmgr runs and knows it" },
	{ EOPNOTSUPP,
	  "this node is a switch, or runs with --base-only; use an endpoint, or raw mode" },
	{ EUSERS, "ttpd serves as many applications as it can; close some" },
	{ EPROTO,
	  "libttp and ttpd do not understand each other; install one version, and restart ttpd" },
	{ ENOENT,
	  "no node of that name is in this node's pod; see 'ttpcli pod list', or give an id" },
	{ ECONNREFUSED, "no application has that service on the node; start the receiver" },
	{ EPIPE, "the application at the other end has closed or died" },
	{ ENOBUFS, "the receiver has as many senders as it can take; try again later" },
	{ EHOSTDOWN,
	  "the node has been silent for 8 s; check its ttpd, and the switches and cables to it" },
	{ ECONNRESET, "the node's ttpd was restarted, or had given this node up; send again" },
	{ EHOSTUNREACH,
	  "no working link leads to the node; see 'ttpcli link list' and 'ttpcli stats'" },
	{ EACCES, "the node is not in this node's pod; see 'ttpcli pod list'" },
	{ EPROTONOSUPPORT, "the node speaks only base TTP; use raw mode" },
	{ ECOMM,
	  "the node answers, but full-size frames do not reach it; check the MTU on the way" },
	{ ENOKEY,
	  "the two nodes share no key, or only one encrypts; compare 'ttpcli stats' on both" },
	{ ENOPROTOOPT, "raw mode is plain text, and this node encrypts; send messages instead" },
	{ EBADMSG, "the node's ttpd broke the protocol; check that both run compatible versions" },
	{ ENETRESET, "this node was taken out of its pod; open a new endpoint" },
	{ EMFILE, "too many open descriptors or addresses; close or flush some" },
	{ EINVAL, "an argument is out of range; node ids and services start at 1" },
	{ EMSGSIZE, "the message is too large for this call or buffer" },
	{ ENAMETOOLONG, "TTP_RUNDIR is too long for a socket's name; use a shorter folder" },
	{ EBADE, "the members of a group or a context disagree about it, or about a call; see "
		 "ttp_group_error() or ttp_context_state()" },
	{ EILSEQ,
	  "a STAR message was damaged beyond repair; check the hosts' and switches' memory" },
	{ ENOLINK, "a context needs a new route, and a member has made no call for 60 s; "
		   "call ttp_context_wait() while waiting for something else" },
	{ EEXIST, "two processes have joined a group as the same rank; give each its own" },
	{ ETIMEDOUT, "the time allowed has run out" },
	{ EKEYREJECTED,
	  "the key is wrong, or the region has been withdrawn; ask its owner for the address" },
	{ EBADRQC, "the region was exported without the right for this operation" },
	{ ERANGE, "the bytes do not all lie within the region; check offset and size" },
	{ EFAULT, "the word of an atomic or a signal must be aligned to its size" },
	{ ENOSYS, "the node is a switch, or its ttpd needs an upgrade for remote memory" },
	{ ECANCELED, "an earlier descriptor of the chain has failed" },
	{ EBADFD, "a region needs a memfd of ordinary pages, sealed with F_SEAL_SHRINK but not "
		  "F_SEAL_SEAL, and still writable if others may write" },
	{ EDQUOT, "a quota of this user, or a limit on regions, is used up; see 'ttpcli quotas', "
		  "and close or withdraw what is not needed" },
	{ EBUSY, "another call is still under way, or buffers are lent for messages; wait for it, "
		 "or use ttp_recv_in_place() or ttp_recall()" },
	{ EAGAIN, "the call would have to wait; try again" },
};

const char *ttp_strerror(int error)
{
	int number = error < 0 ? (int)-(unsigned)error : error;

	for (size_t i = 0; i < ARRAY_SIZE(explanations); i++)
		if (explanations[i].error == number)
			return explanations[i].text;
	const char *text = strerrordesc_np(number);

	return text ? text : "unknown error";
}
