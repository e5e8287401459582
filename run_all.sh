#!/usr/bin/env bash
# ./run_all.sh [options]      regenerate every figure and table (--help lists the options)
# ./run_all.sh test [...]     run the tests; further arguments go to pytest
# ./run_all.sh lab            open the notebooks in JupyterLab
# ./run_all.sh bench          time xmhash beside its peers
# ./run_all.sh python [...]   run the environment's Python, as in `./run_all.sh python -m xmhash data`
set -euo pipefail
root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd -P)
venv=$root/.venv

# Print the interpreter of the environment $1. On Windows, venv puts it in Scripts/ and conda at the top level.
find_interpreter() {
    local candidate
    for candidate in "$1/bin/python" "$1/Scripts/python.exe" "$1/Scripts/python" "$1/python.exe"; do
        if [[ -f $candidate && -x $candidate ]]; then
            echo "$candidate"
            return
        fi
    done
    return 1
}

# Succeed if the environment of $python has all the distributions named.
has_distributions() {
    "$python" -c 'import importlib.metadata as m, sys; list(map(m.version, sys.argv[1:]))' "$@" 2>/dev/null
}

create_venv() {
    local candidate
    for candidate in "${PYTHON:-python3}" python3.13 python3.12 python3.11 python py; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$candidate" -m venv --clear "$venv"
            return
        fi
    done
    echo "xmhash needs Python 3.11 or newer; install it, or set PYTHON" >&2
    exit 1
}

# Set $python to the interpreter of .venv/, and install the pins if they or the clone's path changed.
prepare_venv() {
    local checksum
    checksum="$root $(cat "$root/requirements.txt" "$root/pyproject.toml" | cksum)"
    if python=$(find_interpreter "$venv") && [[ $(cat "$venv/installed" 2>/dev/null) == "$checksum" ]]; then
        return
    fi
    if [[ ! $python ]] || ! "$python" -m pip --version >/dev/null 2>&1; then
        create_venv
        python=$(find_interpreter "$venv")
    fi
    echo "Installing the pinned packages into $venv" >&2
    "$python" -m pip install --quiet -r "$root/requirements.txt" >&2
    "$python" -m pip install --quiet --no-deps --editable "$root" >&2
    echo "$checksum" >"$venv/installed"
}

# install_extra EXTRA DISTRIBUTION...: install requirements-EXTRA.txt.
# .venv/ follows changes of that file. An active environment gets it only if it lacks a DISTRIBUTION.
install_extra() {
    local pins=$root/requirements-$1.txt installed_pins=$venv/installed-$1
    if $uses_venv; then
        if cmp -s "$pins" "$installed_pins"; then return; fi
    elif has_distributions "${@:2}"; then
        return
    fi
    echo "Installing $pins for $python" >&2
    "$python" -m pip install --quiet --only-binary faiss-cpu -r "$pins" >&2 || return
    if $uses_venv; then cp -- "$pins" "$installed_pins"; fi
}

install_faiss() {
    install_extra bench faiss-cpu || echo "faiss-cpu could not be installed; continuing without it" >&2
}

# An active environment that has xmhash takes precedence over .venv/.
active_environment=${VIRTUAL_ENV:-${CONDA_PREFIX:-$venv}}
if [[ ! $active_environment -ef $venv ]] && python=$(find_interpreter "$active_environment") &&
    has_distributions xmhash; then
    uses_venv=false
else
    uses_venv=true
    prepare_venv
fi

case ${1:-} in
test)
    install_extra test pytest hypothesis
    install_faiss
    [[ ! -d ${XMHASH_DATA:-} ]] || XMHASH_DATA=$(cd -- "$XMHASH_DATA" && pwd -P)
    cd -- "$root"
    exec "$python" -m pytest "${@:2}"
    ;;
bench)
    install_faiss
    exec "$python" -m xmhash bench --root "$root" "${@:2}"
    ;;
lab) exec "$python" -m xmhash lab --root "$root" "${@:2}" ;;
python) exec "$python" "${@:2}" ;;
*)
    if [[ " $*" == *" --scheduler"* || ${XMHASH_SCHEDULER:-} ]]; then install_extra dask distributed; fi
    exec "$python" -m xmhash reproduce --root "$root" "$@"
    ;;
esac
