/*
 * `ttpcli lab mpirun`. Open MPI's launcher needs IP between its hosts, and a fabric need not carry
 * any. So all its daemons share the first node's network namespace and meet on loopback. What puts
 * a rank on a node is its host name, and the TTP_RUNDIR that leads it to that node's ttpd.
 */
#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/lab/launch.h"
#include "cli/lab/sandbox.h"
#include "cli/output.h"
#include "cli/parse.h"

#define PROVIDER "libttp-fi.so"
/* Of the words that we give mpirun ourselves. */
#define OWN_WORDS_MAX 16

/* They go into the environment, where an argument of mpirun overrides them without complaint. */
static const struct {
	const char *name, *value;
} parameters[] = {
	{ "pml", "cm" },
	{ "mtl", "ofi" },
	{ "mtl_ofi_provider_include", "ttp" },
	/* Only a window that lies within one node may go round the fabric, as a shared one must. */
	{ "osc", "pt2pt,sm" },
	{ "btl", "self" },
	{ "btl_ofi_provider_include", "ttp" },
	{ "coll", "^sm" },
	/* Every node would bind its first rank to the same CPU. */
	{ "hwloc_base_binding_policy", "none" },
	{ "rmaps_base_mapping_policy", "slot" },
	/* The provider gives way to the daemons by itself. */
	{ "mpi_yield_when_idle", "0" },
	/* A session is a scheduling group, and between those a yield is mostly ignored. */
	{ "orte_leave_session_attached", "1" },
	/* The hosts are ours, even inside a batch job, and their names are taken as they are. */
	{ "plm", "rsh" },
	{ "ras", "^slurm,gridengine" },
	{ "plm_rsh_no_tree_spawn", "1" },
	{ "oob_tcp_if_include", "lo" },
	{ "if_base_do_not_resolve", "1" },
	{ "orte_keep_fqdn_hostnames", "1" },
	{ "regx", "naive" },
};

/* What mpirun calls in place of ssh: with a host, and then text for a shell. */
static const char agent[] = "export TTP_NODE=\"$1\" TTP_RUNDIR=\"${TTP_RUNDIR%/*}/$1\"\n"
			    "shift\n"
			    "exec unshare --uts sh -c \"printf %s $TTP_NODE "
			    ">/proc/sys/kernel/hostname || exit; $*\"";

static void set_parameter(const char *name, size_t length, const char *value)
{
	char variable[256];

	snprintf(variable, sizeof(variable), "OMPI_MCA_%.*s", (int)length, name);
	setenv(variable, value, 1);
}

static void set(const char *name, const char *value)
{
	set_parameter(name, strlen(name), value);
}

/* Looks in each directory of a list such as PATH. */
static bool is_in_path(const char *list, const char *file, int mode)
{
	for (const char *at = list; at && *at; at += *at == ':') {
		int length = (int)strcspn(at, ":");
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%.*s/%s", length, at, file);
		if (length && access(path, mode) == 0)
			return true;
		at += length;
	}
	return false;
}

/* Debian's plain mpirun may be MPICH's. */
static char *find_mpirun(void)
{
	static char *const names[] = { "mpirun.openmpi", "mpirun" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (is_in_path(getenv("PATH"), names[i], X_OK))
			return names[i];
	cli_error("Open MPI's mpirun is not in PATH; install the package openmpi-bin");
	return NULL;
}

/* `places` is a pattern, and `top` is not. */
static bool use_provider_under(const char *top, const char *places)
{
	char pattern[2 * PATH_MAX + 128], *end = pattern;
	glob_t found;

	for (; *top; top++)
		end += sprintf(end, "%s%c", strchr("*?[{\\", *top) ? "\\" : "", *top);
	snprintf(end, 128, "/%s/" PROVIDER, places);
	bool exists = glob(pattern, GLOB_BRACE, NULL, &found) == 0;

	if (exists) {
		*strrchr(found.gl_pathv[0], '/') = '\0';
		setenv("FI_PROVIDER_PATH", found.gl_pathv[0], 1);
	}
	globfree(&found);
	return exists;
}

static int find_provider(void)
{
	char here[PATH_MAX];

	lab_own_directory(here);
	if (is_in_path(getenv("FI_PROVIDER_PATH"), PROVIDER, R_OK) ||
	    use_provider_under(here, "{provider/,}.libs") ||
	    use_provider_under(here, "../{lib,lib64,lib/*}/libfabric") ||
	    use_provider_under("/usr", "{lib,lib64,lib/*}/libfabric"))
		return CLI_OK;
	return cli_error("cannot find the libfabric provider " PROVIDER "; install the package "
			 "libfabric-ttp, build with libfabric-dev, or set FI_PROVIDER_PATH");
}

static bool is_python(const char *program)
{
	return !fnmatch("python*", basename(program), 0) || !fnmatch("*.py", program, 0);
}

static int prepare_environment(const struct cli *cli, const char *scratch, const char *program)
{
	char command[sizeof(struct lab_text) + 16];
	const char *given;

	/* Open MPI splits its agent's command line at both. */
	if (strpbrk(scratch, " :"))
		return cli_error(
			"Open MPI cannot use a path with a space or a colon; start the lab "
			"with another TTP_RUNDIR");
	snprintf(command, sizeof(command), "sh %s/agent", scratch);
	if (lab_write_file(command + strlen("sh "), agent))
		return CLI_FAILED;
	for (size_t i = 0; i < ARRAY_SIZE(parameters); i++)
		set(parameters[i].name, parameters[i].value);
	/* mpi4py asks for MPI_THREAD_MULTIPLE, under which pt2pt makes no window. */
	if (is_python(program)) {
		set("osc", "rdma,sm");
		set("btl", "self,ofi");
	}
	set("plm_rsh_agent", command);
	set("orte_tmpdir_base", scratch);
	for (size_t i = 0; (given = cli_option_at(cli, "mca", i)); i++)
		set_parameter(given, strcspn(given, "="), strchr(given, '=') + 1);
	return CLI_OK;
}

/* Such as "gpu1:2,gpu2:1". The text is static. */
static char *list_hosts(const struct lab_members *members, unsigned ranks)
{
	static char list[LAB_NODES_MAX * (LAB_NAME_MAX + 8)];
	char *end = list;

	for (unsigned i = 0; i < MIN(members->count, ranks); i++)
		end += sprintf(end, "%s%s:%u", i ? "," : "", members->nodes[i]->name,
			       ranks / members->count + (i < ranks % members->count));
	return list;
}

static int run_job(const struct cli *cli, char *mpirun, char *hosts, unsigned ranks, int count,
		   char **program)
{
	char **command = calloc(OWN_WORDS_MAX + cli->given_count + (size_t)count, sizeof(char *));
	char **end = command, number[16];
	const char *given;

	if (!command)
		return cli_error("out of memory");
	snprintf(number, sizeof(number), "%u", ranks);
	char *const own[] = { mpirun, "--allow-run-as-root", "--host", hosts, "-n", number };

	end = mempcpy(end, own, sizeof(own));
	for (size_t i = 0; (given = cli_option_at(cli, "arg", i)); i++)
		*end++ = (char *)given;
	memcpy(end, program, (size_t)count * sizeof(char *));
	int status = sandbox_run(command);

	free(command);
	return status;
}

static int run_in_pod(const struct cli *cli, const struct lab *lab, unsigned ranks,
		      unsigned per_node, int argc, char **argv)
{
	struct lab_members members;
	struct lab_text scratch;

	if (lab_pod_members(lab, argv[0], &members))
		return CLI_FAILED;
	unsigned most = MIN(members.count * LAUNCH_PER_NODE_MAX, (unsigned)LAUNCH_RANKS_MAX);

	ranks = ranks ?: members.count * per_node;
	if (ranks > most)
		return cli_error("the pod %s takes at most %u ranks; ask for fewer", argv[0], most);
	char *mpirun = find_mpirun();

	if (!mpirun || find_provider() || sandbox_enter(lab, members.nodes[0], &scratch) ||
	    prepare_environment(cli, scratch.text, argv[1]))
		return CLI_FAILED;
	setenv("TTP_NODE", members.nodes[0]->name, 1);
	return run_job(cli, mpirun, list_hosts(&members, ranks), ranks, argc - 1, argv + 1);
}

static int run_mpirun(struct cli *cli, int argc, char **argv)
{
	uint64_t ranks = 0, per_node = 1;
	const char *given;
	struct lab lab;

	if (cli_option_quantity(cli, "ranks", QUANTITY_NUMBER, 1, LAUNCH_RANKS_MAX, &ranks) ||
	    cli_option_quantity(cli, "per-node", QUANTITY_NUMBER, 1, LAUNCH_PER_NODE_MAX,
				&per_node))
		return CLI_USAGE;
	if (ranks && cli_option(cli, "per-node"))
		return cli_usage(cli, "give either --ranks or --per-node");
	for (size_t i = 0; (given = cli_option_at(cli, "mca", i)); i++)
		if (*given == '=' || !strchr(given, '='))
			return cli_usage(cli, "--mca takes NAME=VALUE, not '%s'", given);
	int status = lab_open_to_enter(&lab);

	if (status == CLI_OK)
		status = run_in_pod(cli, &lab, (unsigned)ranks, (unsigned)per_node, argc, argv);
	lab_close(&lab);
	return status;
}

static const struct command_option options[] = {
	{ "ranks", "N", "Ranks in all, spread evenly (default: one on each endpoint)" },
	{ "per-node", "N", "Ranks on each endpoint, up to 64" },
	{ "mca", "NAME=VALUE", "Set an Open MPI parameter; may be repeated" },
	{ "arg", "WORD", "Give mpirun this argument; may be repeated" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "lab mpirun",
	  .args = "POD -- PROGRAM...",
	  .run = run_mpirun,
	  .help = "Run an MPI program on a pod, with Open MPI over the fabric",
	  .details =
		  "Messages, collectives and one-sided calls between nodes all use the libfabric\n"
		  "provider ttp, never TCP. Ranks follow the nodes' ids, and rank 0 gets the\n"
		  "input. The exit status is mpirun's.\n"
		  "Example: ttpcli lab mpirun train --ranks 4 -- hpcc",
	  .options = options },
};
REGISTER_COMMANDS(commands)
