# shellcheck shell=bash
# Sourced by the other scripts: installs what a build needs and is missing, saying what.
#
# An MPI and an HDF5 that are already there are used. Without them, and without the right
# to install them, the build has no MPI and compiles HDF5 in; HALITE_MPI=0 asks for that build.
# Sets $root, $target, $halite and the array $cargo_flags.
#
# A probe uses the thing that the build needs, and looks for it where the build will. A variable is
# exported only to steer the build, since cargo rebuilds when one differs from the last time.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
# shellcheck disable=SC2034  # used by the scripts that source this one
halite=$target/release/halite
cargo_flags=(--manifest-path "$root/Cargo.toml" --release --locked)
probes=$root/scripts/probes
# tests/half-installed brings its own /usr.
usr=${HALITE_TEST_USR:-/usr}

say() { echo "halite set-up: $*" >&2; }
die() { say "$*"; exit 1; }
have() { command -v "$1" >/dev/null; }

# at_least VERSION FOUND
at_least() { [ "$(printf '%s\n' "$1" "$2" | sort -V | head -n 1)" = "$1" ]; }

# Installs Debian packages; fails if this user or system cannot.
install_packages() {
    local as_root=(env)
    have apt-get || return 1
    if [ "$(id -u)" != 0 ]; then
        sudo -n true 2>/dev/null || return 1
        as_root=(sudo -n env)
    fi
    say "installing $*"
    "${as_root[@]}" apt-get update -qq >&2 &&
        "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# works NAME [ARGUMENT...] runs probe_NAME with an empty folder $scratch, and keeps what it prints in $cause.
works() {
    local scratch status=0
    # Some sites forbid running programs from /tmp.
    { mkdir -p "$target" && scratch=$(mktemp -d "$target/probe.XXXXXX"); } ||
        die "cannot write to $target; set CARGO_TARGET_DIR to another folder"
    cause=$("probe_$1" "${@:2}" 2>&1) || status=1
    rm -rf "$scratch"
    return $status
}

# Says what failed, and quotes the last probe.
explain() {
    say "$*"
    sed -n '1,6s/^./    &/p' <<<"$cause" >&2
}

# need NAME PACKAGE... installs the packages unless probe_NAME succeeds, and stops if that does not help.
need() {
    works "$1" && return
    install_packages "${@:2}" && works "$1" && return
    explain "$1 does not work:"
    die "install ${*:2}, or load a module that has a working $1"
}

# build_and_run COMPILER ARGUMENT...
build_and_run() { "$@" -o "$scratch/program" && "$scratch/program"; }

# Rust links with cc, whichever compiler CC names.
probe_cc() {
    printf '#include <stdio.h>\nint main(void) { return fflush(stdout); }\n' >"$scratch/main.c"
    # shellcheck disable=SC2086  # CC may hold options
    build_and_run cc "$scratch/main.c" && { [ -z "${CC:-}" ] || build_and_run $CC "$scratch/main.c"; }
}

probe_g++() {
    printf '#include <bit>\nint main() { delete new int; return std::popcount(0u); }\n' >"$scratch/main.cpp"
    build_and_run g++ -std=gnu++20 "$scratch/main.cpp"
}

probe_make() { make --silent --directory "$scratch" --file - <<<'made: ; touch $@' && [ -e "$scratch/made" ]; }

probe_cmake() {
    printf 'cmake_minimum_required(VERSION 3.26)\nproject(probe NONE)\n' >"$scratch/CMakeLists.txt"
    "${CMAKE:-cmake}" -S "$scratch" -B "$scratch/build"
}

probe_curl() { curl --version; }

# The only proof that Python can make an environment is to make it.
probe_venv() { python3 -m venv --clear "$target/python" && "$python_tools/pip" --version; }

# Installs into a Python environment under target/, and sets $python_tools to its programs.
python_packages() {
    python_tools=$target/python/bin
    "$python_tools/pip" install --quiet --no-index "$@" 2>/dev/null && return
    "$python_tools/pip" --version &>/dev/null || need venv python3-venv
    say "installing into $target/python: $*"
    "$python_tools/pip" install --quiet --disable-pip-version-check "$@" >&2 ||
        die "pip cannot install $*; it needs to reach PyPI, or a mirror in PIP_INDEX_URL"
}

probe_rust() {
    local tool version
    export RUSTUP_AUTO_INSTALL=0
    for tool in cargo "${RUSTC:-rustc}"; do
        version=$("$tool" --version) || return
        at_least "$1" "${version#* }" || { echo "found $version"; return 1; }
    done
    build_and_run "${RUSTC:-rustc}" - <<<'fn main() {}'
}

set_up_rust() {
    local oldest
    oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")
    works rust "$oldest" && return
    PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    works rust "$oldest" && return
    export RUSTUP_TOOLCHAIN=stable
    works rust "$oldest" && return
    say "installing Rust with rustup, for this user"
    if rustup --version &>/dev/null; then
        rustup toolchain install stable --profile default >&2 || true
    else
        need curl curl ca-certificates
        curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path >&2 || true
    fi
    hash -r
    works rust "$oldest" && return
    explain "Rust does not work:"
    die "install Rust $oldest or newer from https://rustup.rs, or load a module that has it"
}

pkg_config() { "${PKG_CONFIG:-pkg-config}" --cflags --libs "$1"; }

# with_flags KINDS TEXT COMMAND... adds those options of TEXT that begin with a letter of KINDS.
# The build scripts likewise take only -I, -L and -l from a wrapper or from pkg-config.
with_flags() {
    local word command=("${@:3}")
    while read -r word; do
        if [[ $word == -[$1]* ]]; then command+=("$word"); fi
    done < <(xargs printf '%s\n' <<<"$2")
    "${command[@]}"
}

# Prints MPI's options, searching in the order of the crate build-probe-mpi.
mpi_options() {
    if [ -n "${MPI_PKG_CONFIG:-}" ]; then
        pkg_config "$MPI_PKG_CONFIG"
    elif [ -n "${CRAY_MPICH_DIR:-}" ] && pkg_config "$CRAY_MPICH_DIR/lib/pkgconfig/mpich.pc"; then
        return
    elif have "${MPICC:-mpicc}"; then
        # The build also compiles a file with the wrapper.
        "${MPICC:-mpicc}" -c "$probes/mpi.c" -o "$scratch/mpi.o" >&2 && "${MPICC:-mpicc}" -show
    else
        pkg_config mpich 2>/dev/null || pkg_config ompi 2>/dev/null || { echo "there is no ${MPICC:-mpicc}" >&2; return 1; }
    fi
}

# Prints only the options, if they work.
probe_mpi() {
    local options
    options=$(mpi_options 2>"$scratch/log") &&
        with_flags ILl "$options" build_and_run cc "$probes/mpi.c" &>"$scratch/log" &&
        echo "$options" && return
    cat "$scratch/log"
    return 1
}

# probe_hdf5 FOLDER takes the folder as the build takes HDF5_DIR: if there is none, it asks pkg-config.
probe_hdf5() {
    local options="-I'$1/include' -L'$1/lib'"
    if [ -z "$1" ]; then
        options=$("${PKG_CONFIG:-pkg-config}" --cflags --libs-only-L hdf5) || return
    elif [ ! -e "$1/include/H5pubconf.h" ] && [ ! -e "$1/include/H5pubconf-64.h" ]; then
        echo "there is no include/H5pubconf.h"
        return 1
    fi
    with_flags ILl "-lhdf5_hl -lhdf5 $mpi $options -ldl" build_and_run cc "$probes/hdf5.c"
}

# Modules name HDF5's folder in many ways, and the build knows only HDF5_DIR and pkg-config.
find_hdf5() {
    local folder wrapper causes=
    wrapper=$(command -v h5pcc || command -v h5cc) || true
    # shellcheck disable=SC2086  # an unset variable must give no word, as "" stands for pkg-config
    for folder in ${HDF5_DIR:+"$HDF5_DIR"} ${HDF5_ROOT:+"$HDF5_ROOT"} ${HDF5_HOME:+"$HDF5_HOME"} \
        ${EBROOTHDF5:+"$EBROOTHDF5"} ${wrapper:+"${wrapper%/bin/h5*}"} "" "$usr"/lib/*/hdf5/*; do
        [[ $folder != *\** ]] || continue
        [[ $folder != [!/]* ]] || folder=$PWD/$folder
        if works hdf5 "$folder"; then
            [ "${HDF5_DIR:-$folder}" = "$folder" ] || say "using the HDF5 of ${folder:-pkg-config} in place of HDF5_DIR=$HDF5_DIR"
            if [ -n "$folder" ]; then export HDF5_DIR=$folder; else unset HDF5_DIR; fi
            return
        fi
        causes+="${folder:-pkg-config}: $(grep -m 1 -E 'error|cannot|undefined' <<<"$cause" || head -n 1 <<<"$cause")"$'\n'
    done
    cause=$causes
    return 1
}

llvm_config() { "${LLVM_CONFIG_PATH:-llvm-config}" "$@" 2>/dev/null; }

# libclangs PATH... lists the libraries at or in the paths, ranked as the crate clang-sys ranks them.
libclangs() {
    local path file name version
    for path; do
        for file in "$path" "$path"/libclang[-.]*; do
            name=${file##*/}
            case $name in
            *-cpp.*) continue ;;
            libclang.so | libclang.dylib) version=0 ;;
            libclang.so.*) version=${name#libclang.so.} ;;
            libclang-*.so | libclang-*.so.*) version=${name:9:${#name}-12} ;;
            *) continue ;;
            esac
            if [ -f "$file" ]; then echo "${version//[!0-9.]/0} $file"; fi
        done
    done | sort -s -k 1,1Vr | cut -d ' ' -f 2-
}

# Those that clang-sys chooses from if LIBCLANG_PATH is not set.
default_libclangs() {
    local prefix folders
    prefix=$(llvm_config --prefix) || prefix=$usr
    IFS=: read -ra folders <<<"$prefix/bin:$prefix/lib:$prefix/lib64:${LD_LIBRARY_PATH:-}:${LIBRARY_PATH:-}"
    # A pattern that ends in the file's name is far quicker than a visit to each folder.
    libclangs "${folders[@]}" "$usr"/local/llvm*/lib* "$usr"{/local,}/lib*{/*/*,/*,}/libclang[-.]*
}

# probe_libclang LIBRARY parses mpi.h, which needs clang's builtin headers; without an MPI, it parses one of those.
probe_libclang() {
    local clang includes header=stddef.h
    [ -z "$mpi" ] || header=mpi.h
    # bindgen borrows the include folders of a clang program, if there is one.
    clang=${CLANG_PATH:-$(PATH=$(llvm_config --bindir):$PATH && { command -v clang || compgen -c clang- | grep -m 1 '^clang-[0-9]'; })}
    includes=$("$clang" -E -v -x c - </dev/null 2>&1 | sed -n '/^#include </,/^End/s/^ \(.*\)/-I"\1"/p')
    cc "$probes/libclang.c" -ldl -o "$scratch/parse" || return
    # shellcheck disable=SC2086  # the variable holds several options
    with_flags I "$mpi $includes" "$scratch/parse" "$1" ${BINDGEN_EXTRA_CLANG_ARGS:-} -include $header -x c /dev/null
}

find_libclang() {
    local library named='' defaults chosen
    [ -z "${LIBCLANG_PATH:-}" ] || named=$(libclangs "$LIBCLANG_PATH")
    defaults=$(default_libclangs)
    if [ -n "${LIBCLANG_PATH+set}" ]; then chosen=$named; else chosen=$defaults; fi
    cause="found no libclang.so${LIBCLANG_PATH:+ in $LIBCLANG_PATH or elsewhere}"
    while read -r library; do
        { [ -n "$library" ] && works libclang "$library"; } || continue
        if [ "$library" != "${chosen%%$'\n'*}" ]; then
            say "setting LIBCLANG_PATH=$library, as the build would not find a working libclang"
            export LIBCLANG_PATH=$library
        fi
        return
    done <<<"$named"$'\n'"$defaults"
    return 1
}

# Whether the MPI is one that Debian's packages can neither mend nor serve with an HDF5.
have_site_mpi() {
    local wrapper
    wrapper=$(command -v "${MPICC:-mpicc}") || true
    [ -n "${MPI_PKG_CONFIG:-}${CRAY_MPICH_DIR:-}" ] || { [ -n "$wrapper" ] && ! [ "$wrapper" -ef "$usr/bin/opal_wrapper" ]; }
}

# Explains what the build with MPI lacks, and names in $missing the packages that would help.
find_mpi_libraries() {
    local mpi='' hdf5_packages=(libhdf5-openmpi-dev pkg-config)
    missing=()
    if works mpi; then
        mpi=$cause
        find_hdf5 || {
            explain "no HDF5 works with this MPI; load a serial one or one that was built with it, or set HDF5_DIR and LD_LIBRARY_PATH:"
            missing=("${hdf5_packages[@]}")
        }
    else
        explain "no MPI works; load one, or set MPICC:"
        missing=(openmpi-bin libopenmpi-dev "${hdf5_packages[@]}")
    fi
    if [ ${#missing[@]} != 0 ] && have_site_mpi; then
        missing=()
        return 1
    fi
    find_libclang || {
        explain "no libclang works; load LLVM with clang, or set LIBCLANG_PATH:"
        missing+=(libclang-dev)
    }
    [ ${#missing[@]} = 0 ]
}

set_up_mpi() {
    local missing
    find_mpi_libraries && return
    [ ${#missing[@]} != 0 ] || return 1
    install_packages "${missing[@]}" || { say "cannot install ${missing[*]}"; return 1; }
    find_mpi_libraries
}

set_up_without_mpi() {
    say "building without MPI: one rank, on CPU threads or one GPU; compiling HDF5 takes a few minutes, once"
    need make make
    if ! works cmake; then
        python_packages 'cmake>=3.26'
        export CMAKE=$python_tools/cmake
        works cmake || { explain "CMake does not work:"; die "install CMake 3.26 or newer, or load a module that has it"; }
    fi
    unset HDF5_DIR
    cargo_flags+=(--no-default-features --features static-hdf5)
}

need cc build-essential
set_up_rust
if [ "${HALITE_MPI:-1}" = 0 ] || ! set_up_mpi; then
    set_up_without_mpi
fi
