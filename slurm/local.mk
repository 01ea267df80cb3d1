slurmdir = $(libexecdir)/ttp-slurm
slurm_SCRIPTS = slurm/epilog slurm/health slurm/prolog
dist_slurm_DATA = slurm/job_pods.py slurm/ttp_slurm.py
dist_defaults_DATA += slurm/slurm.ini

SLURM_ORIGINALS = slurm/epilog.py slurm/health.py slurm/prolog.py
$(slurm_SCRIPTS): $(SLURM_ORIGINALS)
	$(AM_V_GEN)$(MKDIR_P) slurm && cp -f $(srcdir)/$@.py $@
CLEANFILES += $(slurm_SCRIPTS)
EXTRA_DIST += $(SLURM_ORIGINALS) docs/slurm.md
