package config

import (
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/numa"
)

// KubeletReservation finds the CPUs that k itself reserves on m, whatever Stowage's file says.
func KubeletReservation(k *kubelet.Kubelet, m *numa.Machine) (Reservation, error) {
	settings, err := kubeletSettings(k)
	if err != nil {
		return Reservation{}, err
	}
	return settings.Reservation(m, 0)
}

// KubeletPolicy is likewise the policy by which k places pods, or did before a migration.
func KubeletPolicy(k *kubelet.Kubelet, m *numa.Machine) (placement.Policy, error) {
	settings, err := kubeletSettings(k)
	if err != nil {
		return placement.Policy{}, err
	}
	reservation, err := settings.Reservation(m, 0)
	return settings.Policy(m, reservation.CPUs), err
}

func kubeletSettings(k *kubelet.Kubelet) (Settings, error) {
	blank, err := Parse("kubelet", []byte("apiVersion: "+APIVersion+"\nkind: "+Kind+"\n"))
	if err != nil {
		return Settings{}, err
	}
	return blank.Resolve(k)
}
