package localnode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// ErrTools means that this machine lacks the Java or the Maven that a node needs.
var ErrTools = errors.New("cannot run Cassandra here")

var (
	javaVersion      = regexp.MustCompile(`version "(?:1\.)?(\d+)`)
	cassandraVersion = regexp.MustCompile(`^(4\.1|5\.0)\.\d+$`)
	javaFor          = map[string][]string{"4.1": {"11"}, "5.0": {"17", "11"}}
)

// findJava returns the java of JAVA_HOME or the PATH, if it can run this version of Cassandra.
func findJava(ctx context.Context, version string) (string, error) {
	series := cassandraVersion.FindStringSubmatch(version)
	if series == nil {
		return "", fmt.Errorf("version %q is not one of Cassandra 5.0 or 4.1, such as %s", version, DefaultVersion)
	}
	suitable := javaFor[series[1]]
	java := "java"
	if home := os.Getenv("JAVA_HOME"); home != "" {
		java = filepath.Join(home, "bin", "java")
	}
	out, err := exec.CommandContext(ctx, java, "-version").CombinedOutput()
	found := javaVersion.FindSubmatch(out)
	if err != nil || found == nil {
		return "", fmt.Errorf("%w: %s does not run; install Java %s and put it on the PATH or in JAVA_HOME", ErrTools, java, suitable[0])
	}
	if !slices.Contains(suitable, string(found[1])) {
		return "", fmt.Errorf("%w: Cassandra %s needs Java %s, and %s is Java %s; set JAVA_HOME", ErrTools, version, suitable[0], java, found[1])
	}
	return java, nil
}

const pom = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>lastgood</groupId><artifactId>localnode</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.cassandra</groupId><artifactId>cassandra-all</artifactId><version>%s</version></dependency>
  </dependencies>
</project>`

// findJars returns the directory of the server's jars, which Maven fills the first time.
func findJars(ctx context.Context, version string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "lastgood", "cassandra-"+version)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Unlock() //nolint:errcheck // ends with the process at the latest

	jars, partial := filepath.Join(dir, "lib"), filepath.Join(dir, "partial")
	if _, err := os.Stat(jars); err == nil {
		return jars, nil
	}
	if _, err := exec.LookPath("mvn"); err != nil {
		return "", fmt.Errorf("%w: Maven fetches the server, and mvn is not on the PATH; install it", ErrTools)
	}
	if err := errors.Join(os.RemoveAll(partial), os.WriteFile(filepath.Join(dir, "pom.xml"), fmt.Appendf(nil, pom, version), 0o600)); err != nil {
		return "", err
	}
	mvn := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies",
		"-DincludeScope=runtime", "-DoutputDirectory="+partial)
	mvn.Dir = dir
	if out, err := mvn.CombinedOutput(); err != nil {
		return "", fmt.Errorf("fetch Cassandra %s with Maven: %w\n%s", version, err, out)
	}
	return jars, os.Rename(partial, jars)
}

// moduleFlags open the parts of the JDK that Cassandra reaches into.
func moduleFlags() []string {
	var flags []string
	for name := range strings.FieldsSeq(`java.base/java.io java.base/java.lang java.base/java.lang.module java.base/java.lang.ref
		java.base/java.lang.reflect java.base/java.nio java.base/java.util java.base/sun.nio.ch java.base/jdk.internal.loader
		java.base/jdk.internal.math java.base/jdk.internal.misc java.base/jdk.internal.module java.base/jdk.internal.ref
		java.base/jdk.internal.reflect java.base/jdk.internal.util.jar java.management/com.sun.jmx.remote.security
		java.management.rmi/com.sun.jmx.remote.internal.rmi java.rmi/sun.rmi.registry java.rmi/sun.rmi.server java.sql/java.sql
		jdk.management/com.sun.management.internal jdk.unsupported/sun.misc`) {
		flags = append(flags, "--add-opens="+name+"=ALL-UNNAMED")
	}
	return flags
}
