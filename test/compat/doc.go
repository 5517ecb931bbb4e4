// Package compat holds today's programs to what each earlier release stored and offered.
// The releases are built from git history, and every expected value comes from their help,
// output or source. Messages are not compared: their wording is free to change.
package compat
