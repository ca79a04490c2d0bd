package incidents

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/testing/testrig"
)

// nginxConfig takes the address to listen on, the backend's URL, and what to do once the backend is gone.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 4096; }
http {
	access_log off;
	client_body_temp_path temp;
	proxy_temp_path temp;
	fastcgi_temp_path temp;
	uwsgi_temp_path temp;
	scgi_temp_path temp;
	types { text/html html; }
	server {
		listen %s;
		root .;
		location / { proxy_pass %s; error_page 502 = @gone; }
		location @gone { %s }
	}
}
`

// startNginx puts a real nginx in front of backend, on loopback. It has a maintenance.html to serve.
func startNginx(t *testing.T, backend, whenGone string) (url string, stop func()) {
	program, err := exec.LookPath("nginx")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/nginx")
	}
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("nginx is not installed")
	}
	testrig.Check(t, err)

	free := testrig.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	addr, dir := free.Addr().String(), t.TempDir()
	config := fmt.Appendf(nil, nginxConfig, addr, backend, whenGone)
	testrig.Check(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), config, 0o600))
	testrig.Check(t, os.WriteFile(filepath.Join(dir, "maintenance.html"), []byte(maintenancePage.body), 0o600))
	testrig.Check(t, free.Close())

	cmd := exec.CommandContext(t.Context(), program, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	log := &testrig.Log{}
	cmd.Dir, cmd.Stderr = dir, log
	testrig.Check(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it reports the kill
	})
	t.Cleanup(stop)

	// nginx writes its pid once it is listening.
	for limit := time.Now().Add(time.Minute); time.Now().Before(limit); time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(dir, "nginx.pid")); err == nil {
			return "http://" + addr, stop
		}
	}
	t.Fatalf("nginx did not start:\n%s", log)
	return "", nil
}
