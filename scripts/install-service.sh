#!/usr/bin/env bash
# Installs or upgrades the crossvein service from this checkout. docs/service.md describes the result.
#
# Usage: sudo scripts/install-service.sh [--root DIRECTORY]
#   --root DIRECTORY  install under DIRECTORY, and neither install packages nor start the service
set -euo pipefail
umask 022

fail() {
    echo "error: $1" >&2
    exit 2
}

case "$#:${1-}" in
    0:) root= ;;
    2:--root) root=$(realpath "$2") ;;
    *) fail "usage: sudo $0 [--root DIRECTORY]" ;;
esac
[ "$(id -u)" = 0 ] || fail "run this with sudo"
[ "$(getconf LONG_BIT)" = 64 ] || fail "crossvein requires a 64-bit operating system"

checkout=$(realpath "$(dirname "$0")/..")
account=crossvein
current_link=$root/opt/crossvein
runtime_directory=$root/opt/crossvein-runtime
data_directory=$root/var/lib/crossvein
cache_directory=$root/var/cache/crossvein
command_wrapper=$root/usr/local/bin/crossvein
boot_config=$root/boot/firmware/config.txt
# The service cannot read home directories, so it must not use an interpreter from one.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

install_packages() {
    # lgpio has no wheel for this Python, and is compiled with gcc and swig.
    local packages=(python3-venv gcc libc6-dev swig)
    apt-get update -qq
    if apt-cache show python3-picamera2 >/dev/null 2>&1; then
        packages+=(python3-picamera2)
    fi
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
}

create_account() {
    local group prefix_option=(${root:+--prefix "$root"})
    if ! grep -q "^$account:" "$root/etc/passwd"; then
        useradd "${prefix_option[@]}" --system --user-group --shell /usr/sbin/nologin "$account"
    fi
    for group in video dialout gpio i2c; do
        if grep -q "^$group:" "$root/etc/group"; then
            usermod "${prefix_option[@]}" --append --groups "$group" "$account"
        fi
    done
    IFS=: read -r _ _ user_id group_id _ < <(grep "^$account:" "$root/etc/passwd")
    group_ids=$(awk -F: -v member=",$account," 'index("," $4 ",", member) { printf ",%s", $3 }' "$root/etc/group")
    # setpriv and the variables give a shell command the service's groups, data and compiled code.
    run_as_account=(
        setpriv --reuid "$user_id" --regid "$group_id" --groups "$group_id$group_ids" --no-new-privs
        env "HOME=$data_directory" "XDG_DATA_HOME=$root/var/lib" "NUMBA_CACHE_DIR=$cache_directory"
    )
    install -d "$root/var/lib" "$root/var/cache"
    install -d -o "$user_id" -g "$group_id" -m 700 "$data_directory" "$cache_directory"
}

# Each release has its own environment, so a failed upgrade leaves the running one intact.
build_environment() {
    local extras=gpio,i2c,osdp uv=$runtime_directory/uv/bin/uv
    if grep -qs '^[^#]*genicam' "$data_directory/crossvein.toml"; then
        extras+=,genicam
    fi
    /usr/bin/python3 -m venv --clear "$runtime_directory/uv"
    "$runtime_directory/uv/bin/pip" install --quiet --disable-pip-version-check uv
    environment=$(mktemp -d "$runtime_directory/release-$(date +%Y%m%d)-XXXX")
    trap 'rm -rf "$environment"' EXIT
    chmod 755 "$environment"
    export UV_PYTHON_INSTALL_DIR=$runtime_directory/python
    "$uv" venv --quiet --no-project --python "$(cat "$checkout/.python-version")" "$environment"
    # PYPI=1 links lgpio statically. The account cannot write bytecode later, so it is compiled now.
    PYPI=1 "$uv" pip install --quiet --python "$environment" --compile-bytecode --link-mode copy \
        --refresh-package crossvein "${checkout}[$extras]"
    "${run_as_account[@]}" "$environment/bin/python" -I -m agent.setup.warm_up
    trap - EXIT
}

activate_environment() {
    local release previous_link=$runtime_directory/previous
    if [ -L "$current_link" ]; then
        ln -sfnT "$(readlink "$current_link")" "$previous_link"
    elif [ -d "$current_link" ]; then
        # An installation that was made by hand.
        release=$(mktemp -du "$runtime_directory/release-manual-XXXX")
        mv -T "$current_link" "$release"
        ln -sfnT "$release" "$previous_link"
    fi
    ln -sfnT "$environment" "$current_link"
    for release in "$runtime_directory"/release-*; do
        [ "$release" -ef "$current_link" ] || [ "$release" -ef "$previous_link" ] || rm -rf "$release"
    done
}

install_files() {
    install -D -m 755 /dev/stdin "$command_wrapper" <<END
#!/usr/bin/env bash
# Written by install-service.sh. Runs crossvein as the service's account, on the service's data.
[ "\$(id -u)" = 0 ] || { echo "error: run this with sudo" >&2; exit 2; }
exec ${run_as_account[*]@Q} ${current_link@Q}/bin/crossvein "\$@"
END
    install -D -m 644 "$checkout/examples/crossvein.service" "$root/usr/local/lib/systemd/system/crossvein.service"
    if [ -e "$root/etc/systemd/system/crossvein.service" ]; then
        echo "Note: /etc/systemd/system/crossvein.service overrides the installed unit; see docs/service.md."
    fi
    # By default a Pi's GPIO output stays high after its process is killed, which would leave a door unlocked.
    if [ -f "$boot_config" ] && ! grep -q '^dtparam=strict_gpiod' "$boot_config"; then
        printf '\n[all]\n# crossvein: release GPIO outputs when their process exits.\ndtparam=strict_gpiod\n' \
            >>"$boot_config"
        echo "Added dtparam=strict_gpiod to $boot_config. Reboot before you connect a lock."
    fi
}

cd /
[ -n "$root" ] || install_packages
create_account
echo "Installing crossvein and compiling its matcher. This takes a few minutes."
build_environment
activate_environment
install_files
[ -e "$data_directory/crossvein.toml" ] || "$command_wrapper" init
if [ -z "$root" ]; then
    systemctl daemon-reload
    systemctl enable --quiet crossvein
    systemctl restart crossvein || fail "the service did not start; see: journalctl -u crossvein"
    echo "The service is running. To check the hardware, stop it and run: sudo crossvein doctor"
fi
