# Runs a script. The input has its text, the size of its own input if it has any, and that input.
IFS= read -r -d '' script && IFS= read -r -d '' size || exit

abandon() {
  end_trees $(pgrep -P $$)
  kill -KILL 0 # the process group, which sshd has made for this command
}
trap abandon USR1

# sshd sends no signal when its client has gone, but writing fails from then on.
pulse() {
  trap '' PIPE
  while printf '\0'; do sleep 1 >/dev/null; done
  kill -USR1 $$
}

# A cut connection looks like the end of the input. After too few bytes, the script's pipe is held open until it is dead.
feed() {
  if [ "$(tee /dev/fd/3 | wc -c)" -eq "$size" ]; then return; fi
  kill -USR1 $$ && sleep 60
  kill -KILL 0
}

run() { bash -e -o pipefail <(printf '%s\n' "$script"); }

run_with_input() {
  run >/dev/null || return
  if [ "$(head -c 1 | wc -c)" -eq 0 ]; then echo "all read"; fi
}

exec 5<&0 </dev/null
if [ -z "$size" ]; then
  run 5<&- &
else
  exec 4< <(exec 2>/dev/null; feed <&5 3>&1)
  run_with_input <&4 4<&- 5<&- &
fi
worker=$!
pulse >&2 2>/dev/null &
pulse=$!

wait $worker
status=$?
exec 2>/dev/null
if [ -n "$size" ]; then end_trees $(pgrep -P $$); else kill -KILL $pulse; fi
exit $status
