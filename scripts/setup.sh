# Sourced by the scripts beside it and by .ci/run. Defines $root, $venv and `set_up [EXTRA...]`.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
venv=$root/.venv

find_python() {
    local name
    for name in ${PYTHON:-python3 python3.11 python3.12 python3.13 python3.14 python}; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "robustgraph needs Python 3.11 or later. Install it, or set PYTHON to its path." >&2
    return 1
}

# Installs the project and the named extras in .venv, unless that is done already. Prints only to stderr.
set_up() {
    local stamp=$venv/installed wanted python extras part missing=
    # A virtual environment holds absolute paths, so a moved clone needs a new one.
    wanted="$(cksum <"$root/pyproject.toml") $root"
    for part in project "$@"; do
        [[ $(cat "$stamp-$part" 2>/dev/null) == "$wanted" ]] || missing=1
    done
    if [[ -z $missing && -x $venv/bin/python ]]; then
        return
    fi

    # An interrupted pip can leave a package that looks installed, so only a finished environment is reused.
    if [[ ! -x $venv/bin/python || $(cut -d' ' -f3- "$stamp-project" 2>/dev/null) != "$root" ]]; then
        python=$(find_python)
        # The interpreter on PATH may be the one inside the environment that is about to be cleared.
        python=$("$python" -c 'import os, sys; print(os.path.realpath(sys.executable))')
        "$python" -m venv --clear "$venv" >&2
    fi
    rm -f "$stamp-project"
    extras=$(IFS=,; echo "$*")
    echo "Installing robustgraph in $venv. The first time takes a few minutes." >&2
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --editable "$root${extras:+[$extras]}" >&2
    for part in "$@" project; do
        echo "$wanted" >"$stamp-$part"
    done
}
