package simulation

// What the judges allow, although an invariant speaks against it, and why. Each entry is
// something that Epoq cannot know or prevent. The names are those of the code that allows it.
//
// Races and lost answers
//
//   - A change by hand between the pipeline's check and its task is overwritten (couldSeeMachines).
//     The director has no compare-and-swap.
//   - A change of plan that got no answer, or a 5xx, is applied with no finding (atRest).
//     Epoq cannot know what the platform believes.
//   - An operation times out though the director has finished it (judgeOutcome).
//     The director was too slow or down to say so, until a moment before.
//   - An operation times out while Epoq waits for an earlier call to a nested broker (awaitsLateCall, finished).
//     A call with no answer, or whose answer git has not taken, may still land.
//   - Somebody else's instance on a nested broker is taken for Epoq's, or the reverse (judgeTaken, nestedProvision).
//     Only the answer to the first request tells, and that answer or its commit was lost.
//   - A nested broker lacks an instance whose deployment was lost (nestedUpdate).
//     Git does not show the rebuild if COA made it, if the loss came just after the check, or if a restore has taken it.
//   - A hosted child is lost with its parent's deployment (explained).
//     Nothing is left that shows it.
//
// Wrong clocks
//
//   - One causes a timeout, prolongs a retention or a soak, cuts short the wait for a call to a nested broker, or hides
//     that a change of plan was late (judgeOutcome, atRest, waitsForAReason, miscountsWait, judgeLateSuccess, toleratedSkew).
//     Only a retention has a second clock. With no director in the configuration, it starts by the replica's alone.
//   - One makes another backup the latest (mayBeLatest).
//     A backup is dated by its worker.
//
// Restores of git
//
//   - What a restore has taken does not count towards limits, holds and retention, and its tasks may be
//     repeated (judgeAccepted, judgeHold, judgeRemoval, judgeRepeat).
//     Git is the only memory.
//   - The platform has another plan, with no finding, after a restore that took only the answer to a change of plan (losesAnswer).
//     No operation is missing. A running replica notices a lost failure, but not a lost 200.
//   - A create that had succeeded counts as failed (explained).
//     Both repositories were restored to its middle, with no replica up to notice.
//     For a copy it is enough that its restore is past its deadline by then.
//     Another CI then deletes it without its pre_delete errands (judgeRemoval): `epoq pending` does not see the director.
//   - A forced redeploy takes back the release of an upgrade that had failed among the machines (judgeHarm).
//     The director keeps no manifest of that, and doctor says that --force may do so.
//   - An instance is lost if a restore takes it from both repositories, and the director has nothing of it (atRest).
//     Nothing is left that shows it.
//   - A delete goes on after a restore, with no replica up, has taken all that git had of its undelete (hidesUndelete).
//     Only the director's marker can show that. The undelete was not deployed yet, COA deletes on approval, or the broker has no director.
//   - The redeploy of a hosted child undoes an update that a restore has taken (nestedAtRest).
//     It has no marker that keeps its values, and doctor says to restore the lost commits first.
//   - One update fails, and the next succeeds (metLaterDeploy).
//     It would have undone a deploy that only the director showed. Its failure puts that on record.
//   - An update is refused until its tenant sends a password again (explained).
//     CredHub has dropped the one that git names, and both the refusal and doctor say so.
//   - A restore hides that an instance is half restored, lets work overlap its backup, or leaves an
//     SSH user (isHalfRestored, judgeCommand, judgeBackupsAtEnd).
//     The request or the claim is gone.
//
// COA and other CI
//
//   - COA deploys over changes by hand, and deploys a restored repository (couldSeeMachines, judgeTask).
//     It does not ask Epoq.
//   - Under COA, the platform has another plan, with no finding, after a restore of both repositories with no replica up (atRest).
//     Git has nothing of the change, and COA has deployed over the director's marker.
//   - Under COA, a restore takes a deploy's result. A rollout waits for it, or the platform has the old
//     plan, and doctor finds only "stuck" (lacksResultOfCOA).
//     Git cannot tell that from a deploy that hangs.
//   - Under COA, a failed edit of a linked model has no finding (editAtRest).
//     Its files do not show whether the failure or a success came last.
//   - Under COA, a parent goes before a child that is deleted and not retained (judgeChildren).
//     A person approves the deletes, in any order.
//   - Another CI deploys over a failed deploy that git does not know (couldSeeMachines).
//     `epoq render` is shown the manifest, and not the tasks.
//   - After a change by hand, only another CI's log says why updates fail (explained).
//     `epoq render` commits nothing.
//   - Under either, a plan that the platform does not have is the finding "marker" (atRest).
//     The deployer has reported only a failure.
//   - Under either, a deploy overlaps a backup after an edit of a linked model, with a wrong clock, or
//     once a delete has waited for it for a whole timeout (keepsWorkApart).
//     Only the built-in pipeline has claims that exclude each other.
//
// Backups
//
//   - A remedy with --force needs --skip-backup too (operator.follow).
//     The database gives no backup. `epoq show` says so after the first try, and doctor does not.
//   - A half upload stays until the instance's next backup (judgeBackupsAtEnd).
//     The store was down during the clean-up.
