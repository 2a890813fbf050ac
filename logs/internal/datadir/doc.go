// Package datadir finds the folder in which a standalone pipeline keeps its positions and dead letters, and the folders
// whose positions a files source may take over.
//
// A file's lines get their ids from its positions, so a run that does not find the positions stores every line again.
// Hence a relative data folder must not simply follow the working directory, which differs between a shell, cron and
// systemd. Each run leaves markers by which the next run finds the same folder:
//
//	FOLDER/.pipelines/ID    a file that holds the configuration's path: the folder is this pipeline's
//	topo-data-ID            beside the configuration, or if that is read-only in the user's home: a link to the folder,
//	                        or the folder itself
//
// The id is a hash of the configuration file's path and of the variables in its paths, since two pipelines that shared
// positions would each store a part of the lines.
package datadir
