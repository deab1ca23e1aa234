package broker

import (
	"github.com/epoq-broker/epoq/broker/internal/check"
	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/doctor"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/broker/internal/runs"
)

// The types that the parts of a Broker take and return, for those who cannot import their packages.

// Of Doctor.
type (
	// An InstanceStatus is one line of the fleet's list. It holds no parameters.
	InstanceStatus = describe.Instance
	// An InstanceDetail is all that git shows of one instance, parameters included.
	InstanceDetail = doctor.Detail
	// An InstanceFilter selects instances. The zero value selects all but the deleted.
	InstanceFilter = doctor.Filter
	// An InstanceLookup says how to find an instance by what a user has typed.
	InstanceLookup = doctor.Lookup
	// A Checkup says what a Diagnosis covers.
	Checkup = doctor.Checkup
	// A Diagnosis is what doctor did and found.
	Diagnosis = doctor.Diagnosis
	// A Finding is something that needs an operator. It quotes no parameter.
	Finding = doctor.Finding
)

// Of Checker.
type (
	// A Review is the result of checking the services of a repository.
	Review = check.Review
	// A Preview is what a change of service files and models would do. It shows no secret parameter.
	Preview = check.Preview
	// An InstanceGroup is the instances of one service of which the same is true.
	InstanceGroup = check.Group
	// An AffectedInstance is one that a Preview names.
	AffectedInstance = check.Affected
)

// Of Instances.
type (
	// A Repair is a deploy that an operator has asked for. It may quote the tenant's parameters.
	Repair = instances.Repair
	// RepairOptions say what an operator allows a redeploy, a rollback or an upgrade.
	RepairOptions = instances.RepairOptions
	// A Deletion says what an operator's delete does. Its name is the tenant's text.
	Deletion = instances.Deletion
	// An OwnerOrder is an operator's word on which platform some instances belong to.
	OwnerOrder = instances.OwnerOrder
	// An Ownership is the platform that an instance was given to.
	Ownership = fleet.Ownership
)

// Of Rollouts.
type (
	// A RolloutRequest asks for a rollout of a service to the versions in its catalog.
	RolloutRequest = rollout.Request
	// RolloutServices chooses the services of a request for several.
	RolloutServices = rollout.Services
	// A RolloutPlan is what a rollout sets out to do.
	RolloutPlan = rollout.Plan
	// RolloutResumption says how a rollout goes on.
	RolloutResumption = rollout.Resumption
	// A RolloutStatus says how far a service's latest rollout has come. It quotes no parameter's value.
	RolloutStatus = rollout.Status
	// RolloutNames are what tenants call the instances of a rollout, by id.
	RolloutNames = rollout.Names
	// RolloutCounts are a rollout's instances. The others add up to Total.
	RolloutCounts = rollout.Counts
)

// ErrRolloutUnreached says that a service's version keeps its change from its instances. Other services may have started.
var ErrRolloutUnreached = rollout.ErrUnreached

// Of Runs.
type (
	// An Action is an extension that one instance has.
	Action = runs.Action
	// A Run is one run of an extension on one instance.
	Run = runs.Run
	// A RestorePlan says what an operator's restore would do. Its name is the tenant's text.
	RestorePlan = runs.RestorePlan
)
