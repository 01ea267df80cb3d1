#include "cli/fabric/authority.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/fabric/manager.h"
#include "common/text.h"

#define CA_KEY_FILE    "ca-key.pem"
#define LEDGER_FILE    "issued.json"
#define LEDGER_VERSION 1
#define LEDGER_MAX     (64UL * MIB)
#define SERIAL_BITS    127
#define SERIAL_DIGITS  32
#define DAY_SECONDS    86400L
#define PUBLIC	       0644
#define SECRET	       0600

static const char *path_in(char path[PATH_MAX], const char *dir, const char *name)
{
	snprintf(path, PATH_MAX, "%s/%s", dir, name);
	return path;
}

static int openssl_failed(const char *what)
{
	const char *reason = ERR_reason_error_string(ERR_peek_last_error());

	return cli_error("cannot %s: %s", what, reason ? reason : "out of memory");
}

/* A file that is replaced keeps its owner and mode, so that its daemon can still read it. */
static int write_file(const char *dir, const char *name, const char *text, size_t length,
		      unsigned mode)
{
	char path[PATH_MAX];
	struct stat old;
	bool existed = !stat(path_in(path, dir, name), &old);
	int err = file_write_atomic(path, text, length, existed ? old.st_mode & 0777 : mode);

	if (!err && existed && chown(path, old.st_uid, old.st_gid))
		err = -errno;
	return err ? cli_error("cannot write %s: %s", path, strerror(-err)) : CLI_OK;
}

/* Writes whichever of the three is given. */
static int write_pem(const char *dir, const char *name, const X509 *certificate,
		     const EVP_PKEY *key, const X509_CRL *list)
{
	BIO *pem = BIO_new(BIO_s_secmem());
	bool encoded = pem && (certificate ? PEM_write_bio_X509(pem, certificate)
			       : key ? PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL)
				     : PEM_write_bio_X509_CRL(pem, list));
	char *text = NULL;
	long length = encoded ? BIO_get_mem_data(pem, &text) : 0;
	int status = encoded ? write_file(dir, name, text, (size_t)length, key ? SECRET : PUBLIC)
			     : openssl_failed("encode PEM");

	BIO_free(pem);
	return status;
}

static BIO *open_in(const char *dir, const char *name)
{
	char path[PATH_MAX];

	return BIO_new_file(path_in(path, dir, name), "r");
}

static X509 *read_certificate(const char *dir, const char *name)
{
	BIO *file = open_in(dir, name);
	X509 *certificate = file ? PEM_read_bio_X509(file, NULL, NULL, NULL) : NULL;

	BIO_free(file);
	return certificate;
}

static int make_directories(const char *dir, unsigned mode)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", dir);
	for (char *slash = strchr(path + !!*path, '/'); slash && slash[1];
	     slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0755);
		*slash = '/';
	}
	if (mkdir(path, mode) && errno != EEXIST)
		return cli_error("cannot make the directory %s: %m", dir);
	return CLI_OK;
}

static bool add_extension(X509 *certificate, X509 *issuer, int nid, const char *value)
{
	X509V3_CTX context;

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, nid, value);
	bool added = extension && X509_add_ext(certificate, extension, -1);

	X509_EXTENSION_free(extension);
	return added;
}

static bool add_subject(X509 *certificate, const char *field, const char *value)
{
	return X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), field, MBSTRING_UTF8,
					  (const unsigned char *)value, -1, -1, 0);
}

/* All but its purpose and signature. It counts from yesterday, for hosts whose clocks are behind.
 */
static X509 *new_certificate(const char *unit, const char *name, EVP_PKEY *key, X509 *issuer,
			     unsigned days)
{
	X509 *certificate = X509_new();
	BIGNUM *serial = BN_new();

	if (!issuer)
		issuer = certificate;
	bool made =
		key && certificate && serial && X509_set_version(certificate, X509_VERSION_3) &&
		BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
		BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
		add_subject(certificate, "OU", unit) && add_subject(certificate, "CN", name) &&
		X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
		X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_SECONDS) &&
		X509_gmtime_adj(X509_getm_notAfter(certificate), days * DAY_SECONDS) &&
		X509_set_pubkey(certificate, key) &&
		add_extension(certificate, issuer, NID_subject_key_identifier, "hash") &&
		add_extension(certificate, issuer, NID_authority_key_identifier, "keyid:always");

	BN_free(serial);
	if (made)
		return certificate;
	X509_free(certificate);
	return NULL;
}

static bool add_hosts(X509 *certificate, struct json_object *hosts)
{
	GENERAL_NAMES *names = GENERAL_NAMES_new();
	bool added = names;

	json_for_each(entry, hosts) {
		const char *host = json_object_get_string(entry);
		struct in6_addr address;
		bool numeric =
			inet_pton(AF_INET, host, &address) || inet_pton(AF_INET6, host, &address);
		GENERAL_NAME *name =
			a2i_GENERAL_NAME(NULL, NULL, NULL, numeric ? GEN_IPADD : GEN_DNS, host, 0);

		added = added && name && sk_GENERAL_NAME_push(names, name);
	}
	added = added && X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, 0) == 1;
	GENERAL_NAMES_free(names);
	return added;
}

static bool finish_certificate(const struct authority *authority, X509 *certificate,
			       const struct holder *holder)
{
	const ASN1_TIME *limit = X509_get0_notAfter(authority->certificate);
	X509 *issuer = authority->certificate;
	bool serves = holder->kind == TLS_MANAGER;

	if (ASN1_TIME_compare(X509_get0_notAfter(certificate), limit) > 0)
		X509_set1_notAfter(certificate, limit);
	return add_extension(certificate, issuer, NID_basic_constraints, "critical,CA:FALSE") &&
	       add_extension(certificate, issuer, NID_key_usage, "critical,digitalSignature") &&
	       add_extension(certificate, issuer, NID_ext_key_usage,
			     serves ? "serverAuth,clientAuth" : "clientAuth") &&
	       (!serves || add_hosts(certificate, holder->hosts)) &&
	       X509_sign(certificate, authority->key, EVP_sha256());
}

static int store_ledger(const struct authority *authority)
{
	const char *text = json_print_pretty(authority->ledger);

	return write_file(authority->dir, LEDGER_FILE, text, strlen(text), SECRET);
}

static int record(struct authority *authority, X509 *certificate, const struct holder *holder)
{
	BIGNUM *number = ASN1_INTEGER_to_BN(X509_get0_serialNumber(certificate), NULL);
	char *serial = number ? BN_bn2hex(number) : NULL, directory[PATH_MAX];
	struct tm expires;

	BN_free(number);
	if (!serial)
		return cli_error("out of memory");
	struct json_object *entry = json_append_object(authority->issued);

	ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &expires);
	json_set_string(entry, "serial", serial);
	json_set_string(entry, "kind", tls_kind_name(holder->kind));
	json_set_string(entry, "name", holder->name);
	if (holder->kind == TLS_MANAGER)
		json_object_object_add(entry, "hosts", json_object_get(holder->hosts));
	json_set_uint(entry, "expires", (uint64_t)timegm(&expires));
	json_set_string(entry, "directory", realpath(holder->directory, directory));
	OPENSSL_free(serial);
	return store_ledger(authority);
}

int authority_copy_revoked(const struct authority *authority, const char *directory)
{
	BIO *file = open_in(authority->dir, TLS_REVOKED_FILE);
	X509_CRL *list = file ? PEM_read_bio_X509_CRL(file, NULL, NULL, NULL) : NULL;
	int status =
		list ? write_pem(directory, TLS_REVOKED_FILE, NULL, NULL, list)
		     : cli_error("cannot read %s/" TLS_REVOKED_FILE "; restore it from a backup",
				 authority->dir);

	X509_CRL_free(list);
	BIO_free(file);
	return status;
}

int authority_issue(struct authority *authority, const struct holder *holder, unsigned days)
{
	const char *dir = holder->directory;
	EVP_PKEY *key = EVP_EC_gen("P-256");
	X509 *certificate = new_certificate(tls_kind_name(holder->kind), holder->name, key,
					    authority->certificate, days);
	int status = CLI_OK;

	/* It is recorded before it is handed out, so that there is none that cannot be revoked. */
	if (!certificate || !finish_certificate(authority, certificate, holder))
		status = openssl_failed("make the certificate");
	else if (make_directories(dir, 0755) || record(authority, certificate, holder) ||
		 write_pem(dir, TLS_CA_FILE, authority->certificate, NULL, NULL) ||
		 authority_copy_revoked(authority, dir) ||
		 write_pem(dir, TLS_KEY_FILE, NULL, key, NULL) ||
		 write_pem(dir, TLS_CERTIFICATE_FILE, certificate, NULL, NULL))
		status = CLI_FAILED;
	X509_free(certificate);
	EVP_PKEY_free(key);
	return status;
}

static bool add_revoked(X509_CRL *list, struct json_object *entry)
{
	X509_REVOKED *revoked = X509_REVOKED_new();
	ASN1_TIME *when = ASN1_TIME_set(NULL, (time_t)json_number(entry, "revoked"));
	ASN1_INTEGER *serial = s2i_ASN1_INTEGER(NULL, "0");
	BIGNUM *number = NULL;
	bool added = revoked && when && serial &&
		     BN_hex2bn(&number, json_text(entry, "serial", "")) &&
		     BN_to_ASN1_INTEGER(number, serial) &&
		     X509_REVOKED_set_serialNumber(revoked, serial) &&
		     X509_REVOKED_set_revocationDate(revoked, when) &&
		     X509_CRL_add0_revoked(list, revoked);

	if (!added)
		X509_REVOKED_free(revoked);
	BN_free(number);
	ASN1_INTEGER_free(serial);
	ASN1_TIME_free(when);
	return added;
}

int authority_publish(struct authority *authority)
{
	X509_CRL *list = X509_CRL_new();
	ASN1_TIME *now = X509_gmtime_adj(NULL, 0);
	bool made = list && now && X509_CRL_set_version(list, X509_CRL_VERSION_2) &&
		    X509_CRL_set_issuer_name(list, X509_get_subject_name(authority->certificate)) &&
		    X509_CRL_set1_lastUpdate(list, now) &&
		    X509_CRL_set1_nextUpdate(list, X509_get0_notAfter(authority->certificate));
	int status = CLI_FAILED;

	json_for_each(entry, authority->issued)
		made = made && (!member_of(entry, "revoked") || add_revoked(list, entry));
	if (!made || !X509_CRL_sort(list) || !X509_CRL_sign(list, authority->key, EVP_sha256()))
		openssl_failed("make the revocation list");
	else if (!store_ledger(authority))
		status = write_pem(authority->dir, TLS_REVOKED_FILE, NULL, NULL, list);
	ASN1_TIME_free(now);
	X509_CRL_free(list);
	return status;
}

bool authority_recognises(const struct authority *authority, const char *directory,
			  struct tls_identity *identity)
{
	X509 *certificate = read_certificate(directory, TLS_CERTIFICATE_FILE);
	bool ours = certificate && X509_verify(certificate, authority->key) == 1 &&
		    !tls_identify(certificate, identity);

	X509_free(certificate);
	return ours;
}

static int lock(struct authority *authority, const char *dir)
{
	*authority = (struct authority){ .dir = dir };
	authority->lock = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (authority->lock >= 0 && !flock(authority->lock, LOCK_EX))
		return CLI_OK;
	return cli_error("cannot open the CA in %s: %m; %s", dir,
			 errno == EACCES ? "run as its owner"
					 : "run 'ttpcli cert init', or give --ca");
}

static int found(struct authority *authority, const char *name, unsigned days)
{
	char path[PATH_MAX];

	if (!access(path_in(path, authority->dir, CA_KEY_FILE), F_OK))
		return cli_error("%s holds a CA already; a new one would void all that it issued",
				 authority->dir);
	authority->key = EVP_EC_gen("P-256");
	authority->certificate = new_certificate("ca", name, authority->key, NULL, days);
	authority->ledger = json_object_new_object();
	json_set_uint(authority->ledger, "version", LEDGER_VERSION);
	authority->issued = json_set_array(authority->ledger, "certificates");

	X509 *own = authority->certificate;

	if (!own || !add_extension(own, own, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") ||
	    !add_extension(own, own, NID_key_usage, "critical,keyCertSign,cRLSign") ||
	    !X509_sign(own, authority->key, EVP_sha256()))
		return openssl_failed("make the CA's certificate");
	/* The key comes last: until it is there, another try may start afresh. */
	if (authority_publish(authority) || write_pem(authority->dir, TLS_CA_FILE, own, NULL, NULL))
		return CLI_FAILED;
	return write_pem(authority->dir, CA_KEY_FILE, NULL, authority->key, NULL);
}

int authority_create(const char *dir, const char *name, unsigned days)
{
	struct authority authority;

	if (make_directories(dir, 0700))
		return CLI_FAILED;
	int status = lock(&authority, dir) ? CLI_FAILED : found(&authority, name, days);

	authority_close(&authority);
	return status;
}

/* An entry that is misread could leave a certificate off the revocation list. */
static void check_entry(struct json_object *entry, struct json_error *error)
{
	const char *serial = json_need_string(entry, "serial", SERIAL_DIGITS, error);
	const char *kind = json_need_string(entry, "kind", TLS_NAME_MAX, error);
	int known = 4;

	json_need_string(entry, "name", TLS_NAME_MAX, error);
	json_need_uint(entry, "expires", 0, INT64_MAX, error);
	known += json_get_uint(entry, "revoked", 1, INT64_MAX, 0, error) != 0;
	known += json_get_string(entry, "directory", PATH_MAX, NULL, error) != NULL;
	if (tls_kind_parse(kind) == TLS_MANAGER)
		known += json_need(entry, "hosts", json_type_array, error) != NULL;
	if (strspn(serial, "0123456789ABCDEFabcdef") != SERIAL_DIGITS)
		json_fail(error, "\"serial\" must be %d hexadecimal digits", SERIAL_DIGITS);
	if (tls_kind_parse(kind) == TLS_KIND_COUNT)
		json_fail(error, "the kind \"%s\" is unknown", kind);
	if (!json_failed(error) && json_object_object_length(entry) != known)
		json_fail(error, "it has an unknown key");
}

static int read_ledger(struct authority *authority)
{
	struct json_error error = { 0 };
	char path[PATH_MAX];

	if (!json_read_file(path_in(path, authority->dir, LEDGER_FILE), LEDGER_MAX,
			    &authority->ledger, &error) &&
	    json_need_uint(authority->ledger, "version", 1, UINT32_MAX, &error) != LEDGER_VERSION)
		return cli_error("%s has a newer format than this program knows; upgrade", path);
	authority->issued = json_need(authority->ledger, "certificates", json_type_array, &error);
	if (json_failed(&error))
		return cli_error("%s: %s; restore it from a backup", path, error.text);
	for (size_t i = 0; i < json_length(authority->issued); i++) {
		check_entry(json_object_array_get_idx(authority->issued, i), &error);
		if (json_failed(&error))
			return cli_error("%s: certificate %zu: %s; restore the file from a backup",
					 path, i + 1, error.text);
	}
	return CLI_OK;
}

int authority_open(struct authority *authority, const char *dir)
{
	if (lock(authority, dir))
		return CLI_FAILED;
	BIO *file = open_in(dir, CA_KEY_FILE);

	if (!file)
		return cli_error("cannot read %s/" CA_KEY_FILE
				 ": %m; run 'ttpcli cert init', or give --ca",
				 dir);
	authority->key = PEM_read_bio_PrivateKey(file, NULL, NULL, NULL);
	BIO_free(file);
	authority->certificate = read_certificate(dir, TLS_CA_FILE);
	if (!authority->key || !authority->certificate ||
	    !X509_check_private_key(authority->certificate, authority->key))
		return cli_error("the CA's key and certificate in %s are damaged or do not match; "
				 "restore them from a backup",
				 dir);
	return read_ledger(authority);
}

void authority_close(struct authority *authority)
{
	json_object_put(authority->ledger);
	X509_free(authority->certificate);
	EVP_PKEY_free(authority->key);
	if (authority->lock >= 0)
		close(authority->lock);
}
