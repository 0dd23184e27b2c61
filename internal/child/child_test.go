package child

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

const variable = "KERNFLOW_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(variable) == "" {
		m.Run()
		return
	}
	parent, err := Join(variable)
	if err != nil {
		panic(err)
	}
	parent.Serve(inChild{parent})
	for {
		select {
		case conn := <-parent.Conns:
			_, _ = io.WriteString(conn, "hello")
			conn.Close()
		case <-parent.Gone:
			os.Exit(0)
		}
	}
}

type inChild struct{ parent *Parent }

func (inChild) Getenv(name string, value *string) error {
	*value = os.Getenv(name)
	return nil
}

func (c inChild) Do(what string, reply *string) error {
	switch what {
	case "exit":
		os.Exit(3)
	case "hang":
		time.Sleep(time.Hour)
	case "fail":
		return errors.New("failed")
	}
	return c.parent.Call("Twice", what, reply)
}

type inParent struct{}

func (inParent) Twice(text string, reply *string) error {
	*reply = text + text
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, env ...string) *Process {
	program, err := os.Executable()
	check(t, err)
	// The path of t.TempDir may be too long for a socket.
	dir, err := os.MkdirTemp("", "kernflow")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	p, err := Start(context.Background(), Config{
		Command: []string{program}, Env: env, Variable: variable, Dir: dir, Output: os.Stderr, Service: inParent{},
	})
	check(t, err)
	t.Cleanup(p.Kill)
	check(t, p.Connect(t.Context(), "Do", "start", nil))
	return p
}

func TestCallsGoBothWays(t *testing.T) {
	p := start(t)
	if err := p.Call(t.Context(), "Do", "fail", nil); err == nil || err.Error() != "failed" {
		t.Errorf("a method's failure is %v", err)
	}
	var reply string
	check(t, p.Call(t.Context(), "Do", "ab", &reply))
	if reply != "abab" {
		t.Errorf("the reply is %q", reply)
	}
	check(t, p.Stop())
	<-p.Disconnected
}

func TestSecretsAreNotInherited(t *testing.T) {
	want := map[string]string{"KERNFLOW_TOKEN": "", "KERNFLOW_REMOTE": "", "KERNFLOW_HUB": "", "A": "old", "B": "new"}
	for name := range want {
		t.Setenv(name, "old")
	}
	p := start(t, "B=new")
	for name := range want {
		var got string
		check(t, p.Call(t.Context(), "Getenv", name, &got))
		if got != want[name] {
			t.Errorf("$%s is %q, want %q", name, got, want[name])
		}
	}
}

func TestCallWithNoAnswer(t *testing.T) {
	err := start(t).Call(t.Context(), "Do", "exit", nil)
	if ended, ok := errors.AsType[*EndedError](err); !ok || ended.Status != "exit status 3" {
		t.Errorf("a child that exits gives %v", err)
	}
	over, cancel := context.WithCancel(t.Context())
	cancel()
	err = start(t).Call(over, "Do", "hang", nil)
	if ended, ok := errors.AsType[*EndedError](err); !ok || !errors.Is(ended.Interrupted, context.Canceled) {
		t.Errorf("a child that hangs gives %v", err)
	}
}

func TestHand(t *testing.T) {
	p := start(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	for _, relayed := range []bool{false, true} {
		client, err := net.Dial("tcp", listener.Addr().String())
		check(t, err)
		defer client.Close()
		conn, err := listener.Accept()
		check(t, err)
		if relayed {
			conn = struct{ net.Conn }{conn}
		}
		check(t, p.Hand(conn))
		if got, err := io.ReadAll(client); string(got) != "hello" {
			t.Errorf("with relayed=%v, read %q and %v", relayed, got, err)
		}
	}
}
