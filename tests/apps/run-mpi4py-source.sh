#!/bin/bash
# Builds mpi4py from its source with only PATH leading to the prefix, and runs part of its suite
# with no variable that says where the library is.
. "$(dirname "$0")/common.sh"
python3 -m venv venv
venv/bin/pip -q download --no-deps --no-binary mpi4py mpi4py==4.1.2; tar xzf mpi4py-4.1.2.tar.gz
PATH=$PREFIX/bin:$PATH CFLAGS='-O0 -g0' venv/bin/pip -q install --no-cache-dir --no-binary mpi4py mpi4py==4.1.2
LIBS=
launch venv/bin/python mpi4py-4.1.2/test/main.py test_comm test_p2p_obj test_cco_obj test_environ >out 2>&1 ||
  { tail -30 out; exit 1; }
grep -E '^(Ran|OK)' out
only_prefix_mpi
