package configimport

import "accelgate/config"

// importExecutor reads the file with the executor's own reader, so the two cannot differ on its meaning.
func importExecutor(path, text string) (imported, error) {
	cfg, err := config.ParseExecutorCfg(path, text)
	if err != nil {
		return imported{}, err
	}
	// Even an empty [executor] table takes the place of the .cfg.
	file := imported{table: "executor"}
	for _, key := range cfg.Executor.Keys() {
		line, set := cfg.Lines[key.TOML]
		if !set {
			continue
		}
		literal, err := key.Value()
		if err != nil {
			return imported{}, err
		}
		file.settings = append(file.settings, setting{"executor." + key.TOML, literal, line, key.Name})
	}
	for _, warning := range cfg.Warnings {
		file.leftOut = append(file.leftOut, omission{warning.Line, warning.Message + "; " + warning.Fix})
	}
	return file, nil
}
