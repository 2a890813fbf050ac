package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// Where Debian's packages put nginx and its modules.
const (
	nginxProgram = "/usr/sbin/nginx"
	nginxModules = "/usr/lib/nginx/modules"
)

// nginxConf runs two workers. They run as root if the tests do, because they read the test's own folders.
const nginxConf = `load_module %[1]s/ndk_http_module.so;
load_module %[1]s/ngx_http_lua_module.so;
daemon off;
error_log stderr warn;
user root;
worker_processes 2;
pid nginx.pid;
env TOPO_TOKEN;
events {}
http {
	access_log access.log;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	server { listen %[2]s; access_log off; return 200; }
	%[3]s
}
`

// Nginx is a private nginx with its Lua module.
type Nginx struct{ *Server }

// StartNginx starts nginx with more directives in its http block, such as a server on an address from [FreeAddr].
// The Server's own address answers 200 and logs nothing. The variable TOPO_TOKEN is passed on.
func StartNginx(t testing.TB, directives string) Nginx {
	t.Helper()
	return Nginx{startPrivate(t, &kind{
		name:  "nginx",
		ports: make([]int, 1),
		fetch: func(context.Context) (string, error) {
			if _, err := os.Stat(filepath.Join(nginxModules, "ngx_http_lua_module.so")); err != nil {
				return "", errors.New("nginx with Lua is missing: install nginx and libnginx-mod-http-lua")
			}
			return filepath.Dir(nginxProgram), nil
		},
		setUp: func(_ context.Context, in *instance) error {
			return writeFile(in.dir, "nginx.conf", fmt.Sprintf(nginxConf, nginxModules, in.addr(), directives))
		},
		command: func(in *instance) []string { return []string{nginxProgram, "-p", in.dir, "-c", "nginx.conf"} },
		probe:   probeHTTP("/"),
	})}
}

// Reload asks nginx to replace its workers. The old ones finish their requests.
func (n Nginx) Reload() {
	n.t.Helper()
	n.signal(syscall.SIGHUP)
}
