/* Locks are taken on the source, where other nodes and programs see them, and cost the job no descriptor. */
#ifndef PRELOAD_LOCKS_H
#define PRELOAD_LOCKS_H

/* Any fcntl command but those that duplicate. */
int control_lock(int (*fcntl)(int, int, ...), int fd, int command, void *argument);

/* Call before the descriptor's open file gets another owner, who must be able to keep or release its lock. */
void share_lock(int fd);

#endif
