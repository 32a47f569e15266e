package main

import (
	"context"
	"log"
	"time"

	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// registrar announces the driver to the kubelet.
type registrar struct {
	registration.UnimplementedRegistrationServer
	name, socket string
	failed       func()
}

// register makes its socket anew after each failure, as a restart of node-driver-registrar does. A kubelet that could not
// reach the API server does not try the same socket again.
func register(path, name, driverSocket string) {
	for {
		server := grpc.NewServer()
		registration.RegisterRegistrationServer(server, &registrar{name: name, socket: driverSocket, failed: server.GracefulStop})
		if err := server.Serve(listen(path)); err != nil {
			log.Fatal(err)
		}
		time.Sleep(2 * time.Second)
	}
}

func (r *registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: r.name, Endpoint: r.socket, SupportedVersions: []string{"1.0.0"}}, nil
}

func (r *registrar) NotifyRegistrationStatus(_ context.Context, status *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	if !status.GetPluginRegistered() {
		log.Printf("Registration failed: %s", status.GetError())
		go r.failed() // It waits for this call.
	}
	return &registration.RegistrationStatusResponse{}, nil
}
