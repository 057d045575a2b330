package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// ErrNoGate means that there is no socket, so no gate is installed. Any other
// error leaves open what the gate is doing.
var ErrNoGate = errors.New("no pull gate on this node")

// callTimeout bounds the calls that the gate answers from memory.
const callTimeout = 10 * time.Second

// Client talks to a gate, which may come and go during its life. It is safe for concurrent use.
type Client struct {
	socket string
	conn   *grpc.ClientConn
}

// NewClient returns a client for the gate at socket. It connects on first use.
func NewClient(socket string) (*Client, error) {
	conn, err := Dial(socket)
	if err != nil {
		return nil, err
	}
	return &Client{socket: SocketPath(socket), conn: conn}, nil
}

// Close releases the connection.
func (c *Client) Close() error { return c.conn.Close() }

// Status returns the gate's limits, queue and recent requests.
func (c *Client) Status(ctx context.Context) (Status, error) { return c.status(ctx, StatusRequest{}) }

// StatusWithAsked is Status with the images that were asked for.
func (c *Client) StatusWithAsked(ctx context.Context) (Status, error) {
	return c.status(ctx, StatusRequest{Asked: true})
}

func (c *Client) status(ctx context.Context, request StatusRequest) (Status, error) {
	var status Status
	reply, err := call(ctx, c, MethodStatus, request)
	if err != nil {
		return status, err
	}
	if err := json.Unmarshal(reply, &status); err != nil {
		return status, fmt.Errorf("read the gate's status: %w", err)
	}
	return status, nil
}

// SetPods replaces the gate's pod priorities and deletions.
func (c *Client) SetPods(ctx context.Context, pods Pods) error {
	_, err := call(ctx, c, MethodSetPods, pods)
	return err
}

// Keep replaces the images shown as pinned. A restarted gate has none, so renew well within the lease.
func (c *Client) Keep(ctx context.Context, keep Keep) error {
	_, err := call(ctx, c, MethodKeep, keep)
	return err
}

// Hide changes which images the gate shows as absent.
func (c *Client) Hide(ctx context.Context, change Hide) error {
	_, err := call(ctx, c, MethodHide, change)
	return err
}

// PrePull pulls an image through the gate at the lowest priority and returns its id.
func (c *Client) PrePull(ctx context.Context, req *runtimeapi.PullImageRequest) (string, error) {
	if err := c.present(); err != nil {
		return "", err
	}
	reply, err := c.Images().PullImage(metadata.AppendToOutgoingContext(ctx, BackgroundHeader, "true"), req)
	return reply.GetImageRef(), err
}

// Images is the runtime's image service as the kubelet sees it through the gate.
func (c *Client) Images() runtimeapi.ImageServiceClient {
	return runtimeapi.NewImageServiceClient(c.conn)
}

func (c *Client) present() error {
	if _, err := os.Stat(c.socket); errors.Is(err, fs.ErrNotExist) {
		return ErrNoGate
	}
	return nil
}

func call[T any](ctx context.Context, c *Client, method string, message T) ([]byte, error) {
	if err := c.present(); err != nil {
		return nil, err
	}
	request, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var reply []byte
	if err := c.conn.Invoke(ctx, method, &request, &reply, grpc.ForceCodecV2(RawCodec{})); err != nil {
		return nil, fmt.Errorf("call the pull gate at %s: %w", c.socket, err)
	}
	return reply, nil
}

// SocketPath strips the scheme from a CRI endpoint.
func SocketPath(endpoint string) string { return strings.TrimPrefix(endpoint, "unix://") }

// IsInstalled reports whether a CRI endpoint is that of an installed gate.
func IsInstalled(endpoint string) bool { return SocketPath(endpoint) == DefaultSocket }

// MaxMessageBytes is well above the kubelet's own cap, so the gate is never the one to refuse a message.
const MaxMessageBytes = 64 << 20

// Dial returns a lazy connection to a CRI socket that finds a restarted server within a second.
func Dial(endpoint string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	conn, err := grpc.NewClient("unix:"+SocketPath(endpoint), append(options,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessageBytes)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, MaxDelay: time.Second},
			MinConnectTimeout: 20 * time.Second,
		}))...)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", endpoint, err)
	}
	return conn, nil
}
