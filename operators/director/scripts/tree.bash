# These programs keep to bash 3.2 and POSIX tools, besides pgrep, so that the demo runs on macOS.
if ! command -v pgrep >/dev/null; then
  echo "pgrep is missing, so a script could not be stopped" >&2
  exit 127
fi

# end_trees PID... kills processes and all below them, also those that su or timeout have moved to
# another process group. All are frozen first, so that none sees its input end as another dies.
end_trees() {
  local level="$*" frozen=
  while [ -n "$level" ]; do
    kill -STOP $level
    frozen="$level $frozen"
    level=$(echo $(pgrep -P "${level// /,}"))
  done
  kill -KILL $frozen
} 2>/dev/null
