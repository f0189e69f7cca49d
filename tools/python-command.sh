#!/bin/sh
# In build/bin, this is each command of the Python package. MLIP_PYTHON names a Python that has PyTorch.
root=$(dirname "$(readlink -f "$0")")/../..
export PYTHONPATH="$root/plugin/python${PYTHONPATH:+:$PYTHONPATH}"
exec "${MLIP_PYTHON:-$root/.deps/bin/python}" -m mlip_native "${0##*mlip-}" "$@"
