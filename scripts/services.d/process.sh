#!/usr/bin/env bash
# Starts and ends background processes. A process P is known by its files P.pid and P.log.

# If set, the name of the one process to start, await or signal.
only=

# chosen P
chosen() { [[ -z $only || ${1##*/} == "$only" ]]; }

# identity PID: tells a live process from any other that had or will have its pid.
identity() {
    local stat fields
    { stat=$(<"/proc/$1/stat"); } 2>/dev/null || return
    read -ra fields <<<"${stat##*) }"
    # A zombie holds its ports and locks until its last thread is gone.
    [[ ${fields[0]} == [ZX] && ${fields[17]} -le 1 ]] && return 1
    echo "$1 ${fields[19]} $(</proc/sys/kernel/random/boot_id)"
}

# running P
running() {
    local known
    [[ -s $1.pid ]] || return
    known=$(<"$1.pid")
    [[ $(identity "${known%% *}") == "$known" ]]
}

# spawn P COMMAND...: starts COMMAND, detached from the caller, unless P is running.
spawn() {
    local process=$1
    shift
    if running "$process" || ! chosen "$process"; then return; fi
    # Readiness is read from the log, so it must hold this run only.
    [[ -e $process.log ]] && cat "$process.log" >>"$process.earlier.log"
    : >"$process.log"
    (cd "${process%/*}" && exec setsid "$@") </dev/null >>"$process.log" 2>&1 &
    identity $! >"$process.pid" || true
    disown
}

# send SIGNAL P: reaches what P has forked too, since spawn made P the leader of a group.
send() {
    local pid
    running "$2" || return 0
    read -r pid _ <"$2.pid"
    kill "-$1" -- "-$pid" 2>/dev/null || kill "-$1" "$pid" 2>/dev/null || true
}

# send_all SIGNAL FOLDER
send_all() {
    local file
    for file in "$2"/*.pid; do
        if chosen "${file%.pid}"; then send "$1" "${file%.pid}"; fi
    done
}

# gone_within SECONDS P
gone_within() {
    local deadline=$((SECONDS + $1))
    while running "$2"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.05
    done
}

# end_all SIGNAL FOLDER: ends the processes of a service and waits until they are gone.
end_all() {
    local file
    send_all "$1" "$2"
    # A frozen process cannot act on SIGTERM.
    send_all CONT "$2"
    for file in "$2"/*.pid; do
        chosen "${file%.pid}" || continue
        gone_within 60 "${file%.pid}" && continue
        say "${file%.pid} is still there a minute after SIG$1: killing it"
        send KILL "${file%.pid}"
        gone_within 30 "${file%.pid}" || die "${file%.pid} does not end"
    done
}

# await P COMMAND...: waits until COMMAND succeeds, and shows the log if it never does.
await() {
    local process=$1 deadline=$((SECONDS + 180))
    shift
    chosen "$process" || return 0
    while running "$process" && ((SECONDS < deadline)); do
        "$@" >/dev/null 2>&1 && return
        sleep 0.1
    done
    tail -n 30 "$process.log" >&2
    die "$process did not start"
}
