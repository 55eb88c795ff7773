"""The guest agent of an imported image: a service of that image's own system, Linux or Windows.

It has a thread for each stream, since Windows can neither fork nor wait on pipes and sockets at
once. Paths on the channel are POSIX's on both: `/Users/user` is on C:, and `/E:/data` on E:.
"""
