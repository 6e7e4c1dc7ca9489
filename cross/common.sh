# shellcheck shell=bash
# Sourced by the scripts in cross/: messages, the architecture table and the cache.

set -o pipefail
shopt -s inherit_errexit
umask 022

cross=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
top=$(dirname "$cross")
cache=$top/build/cross
script=$(realpath --relative-to="$top" "$0")
declare -A arch
# shellcheck disable=SC2034 # for the scripts that build the host
host_packages=(build-essential cmake pkg-config clang lld-19 llvm protobuf-c-compiler
    libcapstone-dev libdeflate-dev libmicrohttpd-dev libsqlite3-dev
    libcmocka-dev libdw-dev libelf-dev libglib2.0-dev libjansson-dev liblz4-dev
    liblzma-dev libprotobuf-c-dev libssh-dev libtelnet-dev libzstd-dev zlib1g-dev)

note() {
    echo "$script: $*" >&2
}

die() {
    note "$@"
    exit 1
}

# A script's help is the comment at its top.
help_if_asked() {
    case ${1-} in
    -h | --help)
        sed -n '2,/^[^#]/s/^# \?//p' "$0"
        exit 0
        ;;
    esac
}

bad_usage() {
    note "$1. See $script --help."
    exit 2
}

# Runs a program, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    echo "$output" >&2
    return 1
}

arch_rows() {
    sed -E '/^(#|$)/d; s/ *\| */|/g' "$cross/architectures"
}

# arch_select NAME: fills ${arch[COLUMN]} from the table.
arch_select() {
    local row values i
    local columns=(name debian agent suite gcc triple cflags kernel emulator qemu cpu console nic
        modules)
    while read -r row; do
        IFS='|' read -ra values <<<"$row"
        [[ $1 == "${values[0]}" || $1 == "${values[1]}" ]] || continue
        for i in "${!columns[@]}"; do
            arch[${columns[i]}]=${values[i]-}
        done
        arch[row]=$row
        return
    done <<<"$(arch_rows)"
    die "unknown architecture '$1'. Choose from: $(arch_rows | cut -d'|' -f1 | xargs)."
}

# cached DIR MAKER [FILE...]: has `MAKER NEW_DIR` fill DIR, unless DIR was made by the same
# script, table row and FILEs. DIR appears whole or not at all; concurrent callers wait.
cached() {
    local dir=$1 maker=$2 recipe
    shift 2
    recipe=$(cat "$0" "$@" - <<<"${arch[row]}" | sha256sum)
    grep -qsxF "$recipe" "$dir/recipe" && return
    mkdir -p "$cache"
    (
        flock 9
        grep -qsxF "$recipe" "$dir/recipe" && exit
        note "making ${dir#"$top"/}"
        rm -rf "$dir.new" "$dir.old"
        mkdir "$dir.new"
        "$maker" "$dir.new" >&2 </dev/null
        echo "$recipe" >"$dir.new/recipe"
        [[ ! -e $dir ]] || mv "$dir" "$dir.old"
        mv "$dir.new" "$dir"
        rm -rf "$dir.old"
    ) 9>"$dir.lock"
}
