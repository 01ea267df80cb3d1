#include "bench/tls.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/ssl.h>
#include <signal.h>

#include "bench/measure.h"

#define GATHERED (320L * 1024)

static SSL *session;

static void need(bool success, const char *what)
{
	if (!success)
		errx(CLI_FAILED, "TLS: %s failed", what);
}

static void add_certificate(SSL_CTX *context)
{
	EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
	X509 *certificate = X509_new();

	need(key && certificate && X509_set_pubkey(certificate, key) &&
		     X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
		     X509_gmtime_adj(X509_getm_notAfter(certificate), 3600) &&
		     X509_sign(certificate, key, EVP_sha256()) &&
		     SSL_CTX_use_cert_and_key(context, certificate, key, NULL, 1),
	     "making a certificate");
}

void tls_begin(int fd, bool server, bool spin)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());
	BIO *in = BIO_new_socket(fd, BIO_NOCLOSE), *out = BIO_new(BIO_f_buffer());

	signal(SIGPIPE, SIG_IGN);
	need(context && in && out && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
		     SSL_CTX_set_ciphersuites(context, "TLS_AES_256_GCM_SHA384") &&
		     SSL_CTX_set_num_tickets(context, 0) &&
		     BIO_set_write_buffer_size(out, GATHERED),
	     "setting up");
	SSL_CTX_set_read_ahead(context, 1);
	SSL_CTX_set_default_read_buffer_len(context, GATHERED);
	if (server)
		add_certificate(context);
	session = SSL_new(context);
	need(session, "setting up");
	SSL_set_bio(session, in, BIO_push(out, BIO_new_socket(fd, BIO_NOCLOSE)));
	need((server ? SSL_accept(session) : SSL_connect(session)) == 1, "the handshake");
	if (spin)
		must(fcntl(fd, F_SETFL, O_NONBLOCK), "fcntl");
}

ssize_t tls_receive(void *into, size_t size)
{
	size_t have = 0, got;

	while (have < size && SSL_read_ex(session, (char *)into + have, size - have, &got)) {
		have += got;
		if (!SSL_has_pending(session))
			break;
	}
	errno = SSL_want_read(session) ? EAGAIN : EPIPE;
	return have ? (ssize_t)have : -1;
}

ssize_t tls_send(const void *bytes, size_t size)
{
	BIO *out = SSL_get_wbio(session);
	size_t sent;

	while (!SSL_write_ex(session, bytes, size, &sent))
		if (!BIO_should_retry(out))
			return -1;
	while (BIO_flush(out) <= 0)
		if (!BIO_should_retry(out))
			return -1;
	return (ssize_t)sent;
}
