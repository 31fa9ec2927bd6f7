# Sourced before each command, inside the agent CLI's sandbox. The relays end with the command.
(
  proxy=${HTTP_PROXY#*://}
  case $proxy in *@*) login=",proxyauth=${proxy%@*}" ;; *) login= ;; esac
  for target in @TARGETS@; do
    port=${target#*:}
    socat "TCP4-LISTEN:$port,bind=127.0.0.1,fork,reuseaddr" "PROXY:127.0.0.1:$target,proxyport=${proxy##*:}$login" &
    tries=0
    until grep -q ":$(printf %04X "$port") 00000000:0000 0A" /proc/net/tcp || [ $tries -ge 500 ]; do
      tries=$((tries + 1))
      sleep 0.002
    done
  done
) </dev/null >/dev/null 2>&1
