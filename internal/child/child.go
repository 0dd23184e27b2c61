// Package child runs kernels in a process of their own, which they may crash.
package child
