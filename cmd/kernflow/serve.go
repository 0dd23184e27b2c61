package main

import (
	"context"
	"errors"
)

func init() { register("serve", "Lend this machine's devices to other machines.", &serveCmd{}) }

type serveCmd struct{}

func (c *serveCmd) Run(context.Context, *console) error { return errors.ErrUnsupported }
