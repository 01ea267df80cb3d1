pypackagedir = $(pysitedir)/ttp
dist_pypackage_DATA = \
	lib/python/ttp/__init__.py \
	lib/python/ttp/_addresses.py \
	lib/python/ttp/_context.py \
	lib/python/ttp/_endpoint.py \
	lib/python/ttp/_errors.py \
	lib/python/ttp/_group.py \
	lib/python/ttp/_handle.py \
	lib/python/ttp/_library.py \
	lib/python/ttp/_mappings.py \
	lib/python/ttp/_memory.py \
	lib/python/ttp/_spans.py \
	lib/python/ttp/py.typed \
	lib/python/ttp/torch.py

EXTRA_DIST += docs/python.md examples/ddp.py
