#!/usr/bin/env bash
# Does Epoq's pending work with the bosh CLI, in one pass, and reports each
# outcome. Exits 1 if anything failed. Run one copy at a time.
#
# Needs bash, jq, epoq and bosh on PATH, the BOSH_* variables of a logged-in
# bosh CLI, and EPOQ_CONFIG, the path of a configuration file with
# `pipeline.kind: external`. With several directors, EPOQ_DIRECTOR is the name that
# the CLI's director has there.
#
# What bosh prints may quote passwords, so none of it goes to the CI's log. The log
# names each task instead, and `bosh task N` shows it to whoever may use the director.
#
# Epoq's tests run it with a stand-in for the bosh CLI.
set -uo pipefail

config=${EPOQ_CONFIG:?set it to the path of epoq.yml}
director=${EPOQ_DIRECTOR:-default}
scratch=$(mktemp -d) || exit 1
trap 'rm -rf "$scratch"' EXIT

# Nothing here asks a question, and nothing may eat the caller's input.
exec </dev/null

# The functions below work on $id, $deployment, $action, $errands, $errand_instances,
# $must_exist, $pre_upgrade, $recreate, $deprovision and $epoq, which for a run is its id, and goes with the flag in $kind.

# A report can be repeated. If it never gets through, the next pass does a deploy
# or delete again, and a run times out.
report() {
  local try
  for try in 1 2 3; do
    epoq report --config "$config" "$kind" "$epoq" "$@" -- "$id" && return 0
    ((try < 3)) && sleep 1
  done
  echo "$deployment: the outcome could not be reported" >&2
  return 1
}

# Runs bosh with its output in $scratch/said, and prints only the number of its task.
quietly() {
  local code=0 task
  bosh -n "$@" >"$scratch/said" 2>"$scratch/error" || code=$?
  task=$(grep -Eo -m 1 '^ *"?Task [0-9]+' "$scratch/said" | tr -dc 0-9)
  if [[ -n $task ]]; then
    echo "$deployment: to read the output, run: bosh task $task"
  elif ((code != 0)); then
    echo "$deployment: bosh exited with $code and named no task; run it by hand to see why" >&2
  fi
  return "$code"
}

# The tenant sees the reason, so it never quotes the output of bosh.
fail() {
  echo "$deployment: $1" >&2
  report --failed "$@"
  return 1
}

# Fails work that has not begun. The director's manifest may be news to git.
refuse() {
  if [[ $action != deploy ]]; then
    fail "$1"
  elif ! has_manifest; then
    fail "$1" --unchanged
  elif [[ $(marker epoq | tr -d "\"'") == "$epoq" ]]; then # an earlier pass got that far
    fail "$1" --applied "$scratch/deployed.yml"
  else
    fail "$1" --unchanged --applied "$scratch/deployed.yml"
  fi
}

# Fails a deploy that has begun, and says what the director holds now.
fail_deploy() {
  if bosh -d "$deployment" manifest >"$scratch/deployed.yml" 2>/dev/null && has_manifest; then
    fail "$1" --applied "$scratch/deployed.yml"
  else
    fail "$1"
  fi
}

# The list gets old while a pass runs. Returns 1 if the work is no longer asked
# for, and 2 if that cannot be told.
still_pending() {
  local now
  now=$(epoq pending --config "$config" --director "$director" --json --does deprovision)
  [[ -n $now ]] || return 2
  jq -e --arg id "$id" --arg epoq "$epoq" \
    'any(.[]; .instance_id == $id and (.run // .epoq) == $epoq and (.claimed | not))' <<<"$now" >/dev/null
}

marker() { bosh interpolate "$scratch/deployed.yml" --path "/coab_completion_marker/$1" 2>/dev/null; }

# Reads the director's manifest into deployed.yml, which is empty if there is
# none, and fails unless it is this instance's, at no newer epoq.
inspect() {
  if ! bosh -d "$deployment" manifest >"$scratch/deployed.yml" 2>"$scratch/error"; then
    # 70000 is the director's code for a deployment that it does not have.
    if ! grep -Eq '"code": ?70000' "$scratch/error" "$scratch/deployed.yml"; then
      echo "$deployment: its manifest cannot be read; to see why, run: bosh -d $deployment manifest" >&2
      return 1 # not the instance's fault: the work stays pending
    fi
    : >"$scratch/deployed.yml"
  fi
  has_manifest || return 0

  local deployed
  deployed=$(marker epoq | tr -d "\"'")
  if [[ $(marker instance_id | tr -d "\"'") != "$id" || ! $deployed =~ ^([1-9][0-9]*\.[0-9]+)?$ ]]; then
    : >"$scratch/deployed.yml"
    refuse "a deployment of the same name exists that is not this instance's, and was left untouched."
  elif [[ $action != run && -n $deployed && $deployed != "$epoq" ]] && ((${deployed%.*} >= ${epoq%.*})); then
    refuse "epoq $deployed is deployed, which supersedes this request, and was left untouched."
  fi
}

has_manifest() { grep -q '[^[:space:]]' "$scratch/deployed.yml"; }

# A deploy skips instances that are ignored, and leaves stopped ones stopped.
reachable() {
  has_manifest || return 0
  bosh --json -d "$deployment" instances --details >"$scratch/instances.json" 2>/dev/null || {
    echo "$deployment: its instances cannot be listed; to see why, run: bosh -d $deployment instances" >&2
    return 1
  }
  jq -e 'all(.Tables[0].Rows[]; .ignore == "false" and .state == "started")' "$scratch/instances.json" >/dev/null ||
    refuse "one of the instance's machines is ignored or stopped."
}

# bosh exits with 0 for an errand that it did not run on a machine that is ignored or gone, or ran on none.
skipped() { grep -q 'Warning: Skipping instance' "$1" || ! grep -q 'Running errand' "$1"; }

# Its argument is the function that reports a failure.
run_errands() {
  local errand chosen
  for errand in $errands; do
    chosen=$(jq -r --arg errand "$errand" '.[$errand][]? | "--instance=" + .' <<<"$errand_instances") || return
    # shellcheck disable=SC2086 # a word for each instance
    quietly -d "$deployment" run-errand "$errand" $chosen || "$1" "the errand $errand failed." || return
    ! skipped "$scratch/said" || "$1" "the errand $errand did not run on every machine." || return
  done
}

# These errands run on the deployment as it is, so their failure changes nothing.
pre_upgrade() {
  local errands errand_instances
  errands=$(jq -r '.errands // [] | join(" ")' <<<"$pre_upgrade") &&
    errand_instances=$(jq -c '.errand_instances // {}' <<<"$pre_upgrade") &&
    run_errands refuse
}

# Writes $manifest, and fails if the director is in no state to take it.
prepare() {
  inspect || return
  epoq render --config "$config" --over "$scratch/deployed.yml" --does pre_upgrade,recreate -- "$id" >"$manifest" ||
    refuse "the service's manifest cannot be rendered, or the deployment is not as the service's records say."
}

# False if a newer request has come in since the list was made. The next pass has that.
is_latest() { grep -Fq "epoq: \"$epoq\"" "$manifest"; }

deploy() {
  local manifest=$scratch/manifest.yml flags=()
  prepare || return
  is_latest || return 0
  reachable || return
  if [[ $pre_upgrade != '{}' ]] && has_manifest && [[ $(marker epoq | tr -d "\"'") != "$epoq" ]]; then
    pre_upgrade || return
    prepare || return # a backup may take hours, in which an operator may hold the instance
    is_latest || return 0
  fi
  "$recreate" && flags=(--recreate)
  quietly -d "$deployment" deploy "$manifest" ${flags[@]+"${flags[@]}"} || fail_deploy "bosh deploy failed." || return
  run_errands fail_deploy || return
  report --manifest "$manifest"
}

delete() {
  inspect || return
  # This may be the wrong director. If it is not, run `epoq report --deleted` by hand.
  has_manifest || ! "$must_exist" || refuse "the deployment cannot be found, so it is not known to be gone." || return
  if has_manifest && [[ -n $errands ]]; then
    run_errands fail || return
    still_pending || return $(($? - 1))
  fi
  if "$deprovision"; then # this waits until the nested broker has let the instance go
    report --errands-passed || return
  fi
  quietly -d "$deployment" delete-deployment || fail "bosh delete-deployment failed." || return
  report --deleted
}

# The claim succeeds once, so no later pass repeats the errand, whatever becomes
# of this one. The platform may read the output, so it has only what bosh's table
# says of the errand, and nothing of what bosh says of the director. `epoq report`
# takes the secrets out of it.
run() {
  local result=$scratch/said code
  inspect || return
  has_manifest || fail "the instance is not deployed." || return
  epoq report --config "$config" --run "$epoq" --started -- "$id" || return
  quietly --json -d "$deployment" run-errand "$errands"
  code=$(jq -e '[.Tables[0].Rows[].exit_code | tonumber] | (map(select(. != 0)) + .)[0]' "$result" 2>/dev/null) || {
    fail "the errand $errands did not run to its end."
    return
  }
  ((code != 0)) || ! skipped "$result" || fail "the errand $errands did not run on every machine." || return
  jq -r '.Tables[0].Rows[] | .stdout, .stderr' "$result" >"$scratch/output"
  report --exit-code "$code" --output "$scratch/output" && ((code == 0))
}

status=0
# An unreadable record makes this fail, but the rest of the list is still good.
pending=$(epoq pending --config "$config" --director "$director" --json --does deprovision) || status=1
jq -r '.[] | [.instance_id, .deployment_name, .action, (.run // .epoq), .must_exist, (.recreate // false), (.deprovision // false),
  (.pre_upgrade // {} | tojson), (.errand_instances // {} | tojson), (.errands | join(" "))] | @tsv' \
  <<<"$pending" >"$scratch/work" || exit 1

while IFS=$'\t' read -r -u 3 id deployment action epoq must_exist recreate deprovision pre_upgrade errand_instances errands; do
  {
    kind=--epoq
    still_pending
    case $?,$action in
    0,deploy) echo "$deployment: deploying epoq $epoq" && deploy ;;
    0,delete) echo "$deployment: deleting at epoq $epoq" && delete ;;
    0,run) echo "$deployment: running $errands as run $epoq" && kind=--run && run ;;
    1,*) echo "$deployment: skipped: no longer pending, or claimed by another pipeline" ;;
    *) false ;;
    esac
  } 3<&- || status=1
done 3<"$scratch/work"
exit "$status"
