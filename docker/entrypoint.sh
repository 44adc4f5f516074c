#!/usr/bin/env bash
set -e
# shellcheck source=/dev/null
source /opt/freeocc/install/setup.bash
exec "$@"
