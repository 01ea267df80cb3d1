#include "ttpd/link/training.h"

void training_begin(struct training *training)
{
	training->serial++;
	training->sent = 0;
}

bool training_send(struct training *training, uint16_t length)
{
	if (training->sent == TRAINING_RECORDED)
		return false;
	training->sent++;
	training->length = length;
	return true;
}

void training_follow(struct training *training, uint32_t instance, uint8_t session)
{
	if (instance != training->instance || session != training->session)
		*training = (struct training){ .serial = training->serial + 1,
					       .sent = training->sent,
					       .length = training->length,
					       .instance = instance,
					       .session = session };
}

void training_hear_intact(struct training *training, const struct link_probe *probe)
{
	if (!probe->training || probe->sequence <= training->highest ||
	    probe->sequence > TRAINING_RECORDED)
		return;
	training->highest = probe->sequence;
	training->damaged_since = 0;
	training->arrivals.intact++;
}

void training_hear_damaged(struct training *training, const struct link_probe *probe,
			   const uint8_t *bytes, uint32_t length)
{
	if (!probe->training || training->arrivals.damaged == TRAINING_RECORDED)
		return;
	training->damaged_since++;
	training->arrivals.damaged++;
	test_words_check(bytes, length, LINK_PROBE_WORDS, &training->arrivals.words);
}
