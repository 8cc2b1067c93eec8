#!/bin/sh
# Usage: compose-setup.sh MONGODB_URL PEER...
# Writes the NATS keys and permissions, and each peer's first admin token, into the current folder.
# What an earlier run made is kept.
set -eu
umask 077
mongo=$1
shift

for peer in "$@"; do
    if [ ! -s "$peer.token" ]; then
        scheduler-svc token create --project ops --role admin --peer-id "$peer" --store "$mongo/$peer" >"$peer.token"
    fi
    shift
    set -- "$@" --peer "$peer"
done
scheduler-svc nats-config "$@" --keys keys >nats.conf
