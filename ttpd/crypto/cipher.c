/*
 * EVP picks the implementation, so the host's OpenSSL configuration holds, FIPS included. Frames
 * then call that provider's functions directly, as provider-cipher(7) specifies them: EVP 3.0 looks
 * the nonce's length up by name for each one, which is a third of the cost of a small frame.
 */
#include "ttpd/crypto/cipher.h"

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/provider.h>
#include <pthread.h>
#include <string.h>
#include <sys/random.h>

#define ALGORITHM "AES-256-GCM"

/* Set once, and kept until the process ends. */
static struct {
	bool ready;
	EVP_KDF *hkdf;
	EVP_CIPHER *algorithm; /* holds the provider */
	void *provider;
	OSSL_FUNC_cipher_newctx_fn *create;
	OSSL_FUNC_cipher_freectx_fn *destroy;
	OSSL_FUNC_cipher_encrypt_init_fn *begin_sealing;
	OSSL_FUNC_cipher_decrypt_init_fn *begin_opening;
	OSSL_FUNC_cipher_update_fn *update;
	OSSL_FUNC_cipher_final_fn *finish;
	OSSL_FUNC_cipher_get_ctx_params_fn *get;
} gcm;

static void take_function(const OSSL_DISPATCH *entry)
{
	switch (entry->function_id) {
	case OSSL_FUNC_CIPHER_NEWCTX:
		gcm.create = OSSL_FUNC_cipher_newctx(entry);
		break;
	case OSSL_FUNC_CIPHER_FREECTX:
		gcm.destroy = OSSL_FUNC_cipher_freectx(entry);
		break;
	case OSSL_FUNC_CIPHER_ENCRYPT_INIT:
		gcm.begin_sealing = OSSL_FUNC_cipher_encrypt_init(entry);
		break;
	case OSSL_FUNC_CIPHER_DECRYPT_INIT:
		gcm.begin_opening = OSSL_FUNC_cipher_decrypt_init(entry);
		break;
	case OSSL_FUNC_CIPHER_UPDATE:
		gcm.update = OSSL_FUNC_cipher_update(entry);
		break;
	case OSSL_FUNC_CIPHER_FINAL:
		gcm.finish = OSSL_FUNC_cipher_final(entry);
		break;
	case OSSL_FUNC_CIPHER_GET_CTX_PARAMS:
		gcm.get = OSSL_FUNC_cipher_get_ctx_params(entry);
		break;
	default:
		break;
	}
}

/* `names` are joined by colons. */
static bool names_algorithm(const char *names)
{
	for (size_t length; *names; names += length + (names[length] == ':')) {
		length = strcspn(names, ":");
		if (length == strlen(ALGORITHM) && !strncasecmp(names, ALGORITHM, length))
			return true;
	}
	return false;
}

static void take_functions(const OSSL_PROVIDER *provider)
{
	int uncached;
	const OSSL_ALGORITHM *all =
		OSSL_PROVIDER_query_operation(provider, OSSL_OP_CIPHER, &uncached);
	const OSSL_ALGORITHM *one = all;

	if (!all)
		return;
	while (one->algorithm_names && !names_algorithm(one->algorithm_names))
		one++;
	for (const OSSL_DISPATCH *entry = one->implementation; entry && entry->function_id; entry++)
		take_function(entry);
	OSSL_PROVIDER_unquery_operation(provider, OSSL_OP_CIPHER, all);
	gcm.provider = OSSL_PROVIDER_get0_provider_ctx(provider);
}

static bool derive(uint8_t key[CIPHER_KEY], struct octets secret, struct octets salt,
		   struct octets info)
{
	static char digest[] = "SHA256";
	const OSSL_PARAM inputs[] = {
		OSSL_PARAM_utf8_string(OSSL_KDF_PARAM_DIGEST, digest, sizeof(digest) - 1),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_KEY, (void *)secret.bytes, secret.length),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_SALT, (void *)salt.bytes, salt.length),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_INFO, (void *)info.bytes, info.length),
		OSSL_PARAM_END,
	};
	EVP_KDF_CTX *context = EVP_KDF_CTX_new(gcm.hkdf);
	bool done = context && EVP_KDF_derive(context, key, CIPHER_KEY, inputs) == 1;

	EVP_KDF_CTX_free(context);
	return done;
}

static void load(void)
{
	uint8_t key[CIPHER_KEY] = { 0 };
	const struct octets zeros = { key, sizeof(key) };

	gcm.hkdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
	gcm.algorithm = EVP_CIPHER_fetch(NULL, ALGORITHM, NULL);
	if (gcm.algorithm)
		take_functions(EVP_CIPHER_get0_provider(gcm.algorithm));
	/* A first derivation loads the digest and HMAC. */
	gcm.ready = gcm.hkdf && gcm.create && gcm.destroy && gcm.begin_sealing &&
		    gcm.begin_opening && gcm.update && gcm.finish && gcm.get &&
		    derive(key, zeros, zeros, zeros);
}

bool cipher_available(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return gcm.ready;
}

/* From the kernel each time: a generator in our memory would repeat in a cloned virtual machine. */
bool cipher_random(void *bytes, size_t length)
{
	return getrandom(bytes, length, 0) == (ssize_t)length;
}

struct cipher *cipher_derive(struct octets secret, struct octets salt, struct octets info)
{
	uint8_t key[CIPHER_KEY];
	struct cipher *cipher = cipher_available() ? gcm.create(gcm.provider) : NULL;

	/* GCM has one key schedule for both directions. */
	if (!cipher || !derive(key, secret, salt, info) ||
	    gcm.begin_sealing(cipher, key, sizeof(key), NULL, 0, NULL) != 1) {
		cipher_free(cipher);
		cipher = NULL;
		ERR_clear_error();
	}
	explicit_bzero(key, sizeof(key));
	return cipher;
}

void cipher_free(struct cipher *cipher)
{
	if (cipher)
		gcm.destroy(cipher);
}

static bool run(struct cipher *cipher, struct octets header, struct octets text, uint8_t *to)
{
	size_t written;

	return gcm.update(cipher, NULL, &written, header.length, header.bytes, header.length) ==
		       1 &&
	       (!text.length ||
		gcm.update(cipher, to, &written, text.length, text.bytes, text.length) == 1) &&
	       gcm.finish(cipher, to + text.length, &written, 0) == 1;
}

/* NOLINTBEGIN(readability-non-const-parameter): OpenSSL writes the tag */
bool cipher_seal(struct cipher *cipher, const uint8_t nonce[CIPHER_NONCE], struct octets header,
		 struct octets text, uint8_t *to, uint8_t tag[CIPHER_TAG])
{
	OSSL_PARAM result[] = {
		OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, CIPHER_TAG),
		OSSL_PARAM_END,
	};

	return gcm.begin_sealing(cipher, NULL, 0, nonce, CIPHER_NONCE, NULL) == 1 &&
	       run(cipher, header, text, to) && gcm.get(cipher, result) == 1;
}
/* NOLINTEND(readability-non-const-parameter) */

bool cipher_open(struct cipher *cipher, const uint8_t nonce[CIPHER_NONCE], struct octets header,
		 struct octets text, uint8_t *to, const uint8_t tag[CIPHER_TAG])
{
	const OSSL_PARAM expected[] = {
		OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, (void *)tag, CIPHER_TAG),
		OSSL_PARAM_END,
	};

	return gcm.begin_opening(cipher, NULL, 0, nonce, CIPHER_NONCE, expected) == 1 &&
	       run(cipher, header, text, to);
}
