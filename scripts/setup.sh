# shellcheck shell=bash
# Sourced by the other scripts: installs what a build needs and is missing, saying what.
#
# An MPI and a parallel HDF5 that are already there are used. Without them, and without the right
# to install them, the build has no MPI and compiles HDF5 in; HALITE_MPI=0 asks for that build.
# Sets $root, $target, $halite and the array $cargo_flags.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
# shellcheck disable=SC2034  # used by the scripts that source this one
halite=$target/release/halite
cargo_flags=(--manifest-path "$root/Cargo.toml" --release --locked)

say() { echo "halite set-up: $*" >&2; }
die() { say "$*"; exit 1; }
have() { command -v "$1" >/dev/null; }

# Installs Debian packages; fails if this user or system cannot.
install_packages() {
    local as_root=()
    have apt-get || return 1
    if [ "$(id -u)" != 0 ]; then
        sudo -n true 2>/dev/null || return 1
        as_root=(sudo -n)
    fi
    say "installing $*"
    "${as_root[@]}" apt-get update -qq >&2 &&
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# need COMMAND PACKAGE...
need() {
    have "$1" || install_packages "${@:2}" || die "$1 is missing; install ${*:2}, or load a module that has it"
}

# Installs into a Python environment under target/, and sets $python_tools to its programs.
python_packages() {
    python_tools=$target/python/bin
    if [ ! -x "$python_tools/pip" ]; then
        python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv || die "Python 3 with venv is missing"
        python3 -m venv "$target/python"
    fi
    if ! "$python_tools/pip" install --quiet --no-index "$@" 2>/dev/null; then
        say "installing into $target/python: $*"
        "$python_tools/pip" install --quiet --disable-pip-version-check "$@" >&2
    fi
}

# at_least VERSION FOUND
at_least() { [ "$(printf '%s\n' "$1" "$2" | sort -V | head -n 1)" = "$1" ]; }

set_up_rust() {
    local oldest
    oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")
    rust_is_recent() { have cargo && at_least "$oldest" "$(cargo --version | cut -d' ' -f2)"; }
    rust_is_recent && return
    PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    rust_is_recent && return
    say "installing Rust with rustup, for this user"
    if have rustup; then
        rustup toolchain install stable --profile default >&2
    else
        need curl curl ca-certificates
        curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path >&2
    fi
    export RUSTUP_TOOLCHAIN=stable
}

have_mpi() { have "${MPICC:-mpicc}" || [ -n "${CRAY_MPICH_DIR:-}${MPI_PKG_CONFIG:-}" ]; }

# suits_hdf5 INCLUDE_FOLDER. Older versions cannot switch off file locking.
suits_hdf5() {
    local version
    grep -qs 'define H5_HAVE_PARALLEL 1' "$1/H5pubconf.h" || return
    version=$(sed -n 's/^#define H5_VERSION "\([0-9.]*\).*/\1/p' "$1/H5pubconf.h")
    if [ "$version" = 1.12.0 ] || ! at_least 1.10.7 "$version"; then
        say "HDF5 $version in $1 is too old; halite needs 1.10.7, or 1.12.1 or newer"
        return 1
    fi
}

# Modules name HDF5's folder in many ways, and the build knows only HDF5_DIR.
have_parallel_hdf5() {
    local folder wrapper
    wrapper=$(command -v h5pcc) || true
    for folder in "${HDF5_DIR:-}" "${HDF5_ROOT:-}" "${HDF5_HOME:-}" "${EBROOTHDF5:-}" "${wrapper%/bin/h5pcc}"; do
        if [ -n "$folder" ] && suits_hdf5 "$folder/include"; then
            export HDF5_DIR=$folder
            return
        fi
    done
    read -r folder _ < <(pkg-config --cflags-only-I hdf5 2>/dev/null) || true
    suits_hdf5 "${folder#-I}"
}

have_libclang() {
    [ -n "${LIBCLANG_PATH:-}" ] || have llvm-config || compgen -G '/usr/lib*/libclang.so*' >/dev/null ||
        compgen -G '/usr/lib/llvm-*/lib/libclang.so*' >/dev/null
}

set_up_mpi() {
    local missing=() site_mpi
    have_mpi || missing+=(openmpi-bin libopenmpi-dev)
    have_libclang || missing+=(libclang-dev)
    if ! have_parallel_hdf5; then
        # Debian's HDF5 works only with Debian's MPI.
        site_mpi=$(readlink -f "$(command -v "${MPICC:-mpicc}")") || true
        if [ -n "$site_mpi" ] && [ "$site_mpi" != /usr/bin/opal_wrapper ]; then
            say "found $site_mpi but no parallel HDF5; load one that was built with it, or set HDF5_DIR"
            return 1
        fi
        missing+=(libhdf5-openmpi-dev pkg-config)
    fi
    [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}" || { say "cannot install ${missing[*]}"; return 1; }
}

set_up_without_mpi() {
    say "building without MPI: one rank, on CPU threads or one GPU; compiling HDF5 takes a few minutes, once"
    need make make
    if ! have cmake || ! at_least 3.26 "$(cmake --version | sed -n '1s/.* //p')"; then
        python_packages 'cmake>=3.26'
        export CMAKE=$python_tools/cmake
    fi
    unset HDF5_DIR
    cargo_flags+=(--no-default-features --features static-hdf5)
}

need cc build-essential
set_up_rust
if [ "${HALITE_MPI:-1}" = 0 ] || ! set_up_mpi; then
    set_up_without_mpi
fi
