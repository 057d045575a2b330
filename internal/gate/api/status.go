package api

import "time"

// StatusRequest says which costly parts of a Status are wanted.
type StatusRequest struct {
	Asked bool `json:"asked,omitempty"`
}

// Status is a gate's account of itself.
type Status struct {
	Version    string    `json:"version"`
	Executable string    `json:"executable"`
	PID        int       `json:"pid"`
	Started    time.Time `json:"started"`
	Upstream   string    `json:"upstream"`
	Limits     Limits    `json:"limits"`
	// SettingsError says why the settings file is not the one in force.
	SettingsError string `json:"settingsError,omitempty"`
	// Kubelet is nil until a kubelet's call has crossed this gate process.
	Kubelet *Caller `json:"kubelet,omitempty"`
	// Pulls lists the running pulls, then the waiting ones by priority.
	Pulls []Pull `json:"pulls"`
	// Asked lists the images that were pulled or looked up within AskedWindow, if the request is for them.
	Asked []Asked `json:"asked,omitempty"`
	// Kept is the number of images under a current Keep lease.
	Kept int `json:"kept"`
	// CanHide is true for a gate that can store Hidden.
	CanHide bool          `json:"canHide,omitempty"`
	Hidden  []HiddenImage `json:"hidden,omitempty"`
	Totals  Totals        `json:"totals"`
}

// Caller is a process whose calls the runtime has answered through the gate.
type Caller struct {
	PID       int       `json:"pid"`
	FirstCall time.Time `json:"firstCall"`
	LastCall  time.Time `json:"lastCall"`
}

// PullState is how far a pull has come.
type PullState string

// The states of a pull. An overdue one still runs but has lost its slot.
const (
	Waiting PullState = "waiting"
	Running PullState = "running"
	Overdue PullState = "overdue"
)

// Pull is one request to the runtime, made for one or more callers.
type Pull struct {
	// Image is normalised: docker.io/library/nginx:latest.
	Image string    `json:"image"`
	State PullState `json:"state"`
	// Reason names the limit that holds a waiting pull back.
	Reason   string `json:"reason,omitempty"`
	Priority int32  `json:"priority"`
	// Background is set when only pre-pulls wait for it.
	Background bool      `json:"background,omitempty"`
	Queued     time.Time `json:"queued"`
	Started    time.Time `json:"started,omitzero"`
	Callers    int       `json:"callers"`
	Pods       []Pod     `json:"pods,omitempty"`
}

// Pod names the pod on whose behalf an image is pulled.
type Pod struct {
	UID       string `json:"uid"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// AskedWindow is how long the gate remembers that an image was asked for.
const AskedWindow = 10 * time.Minute

// Asked is the latest request for an image: a normalised reference or an image id.
type Asked struct {
	Image string    `json:"image"`
	At    time.Time `json:"at"`
	// Pulled is set on what the runtime has returned from a pull.
	Pulled bool `json:"pulled,omitempty"`
}

// Totals count from the start of the process.
type Totals struct {
	Succeeded uint64 `json:"succeeded"`
	Failed    uint64 `json:"failed"`
	Cancelled uint64 `json:"cancelled"`
	// Merged counts callers that joined another's pull.
	Merged  uint64 `json:"merged"`
	Overdue uint64 `json:"overdue"`
	// WaitSeconds is the time that all Started pulls spent queued.
	Started     uint64  `json:"started"`
	WaitSeconds float64 `json:"waitSeconds"`
}
