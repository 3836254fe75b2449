//! Rewrites a closed file in place.
//!
//! A rename would lose the writes of anyone who had just resolved the old file, and needs free
//! space. In place, a write lease holds new openers back until the file is whole again, and the
//! marker makes every step one that a later run can finish.

use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, OFlag, openat};
use nix::libc;
use nix::sys::stat::{Mode, futimens};
use nix::sys::time::TimeSpec;

use super::journal::journal_name;
use super::marker::{Head, LENGTH, Marker, Phase};
use super::{Dir, File, Interrupted, PathFd, Rewrite, Stat};
use crate::bound::Notice;

/// A file that no one else has open, or can open until this is dropped.
pub struct Leased<'a> {
    dir: &'a Dir,
    pub file: File,
    /// As it was when the lease began.
    pub stat: Stat,
}

impl<'a> Leased<'a> {
    /// Fails with `WouldBlock` if someone has the file open.
    pub fn take(dir: &'a Dir, node: &PathFd) -> io::Result<Leased<'a>> {
        let file = node.open_to_write()?;
        file.lease(libc::F_WRLCK)?;
        Ok(Leased {
            dir,
            stat: file.stat()?,
            file,
        })
    }

    /// Whether [`Leased::keep_tail`] can be used: the notice needs less room than the head had.
    pub fn has_room_for(&self, notice: Notice, tail: &[u8]) -> bool {
        ((notice.bytes().len() + tail.len()) as u64) < self.stat.size
    }

    /// Makes the file `notice` and `tail`, which is its own end. Needs no free space.
    ///
    /// `marked` is called once the marker is in place, and before any text moves.
    pub fn keep_tail(
        &self,
        notice: Notice,
        tail: &[u8],
        marked: impl FnOnce(Rewrite),
    ) -> io::Result<()> {
        let marker = Marker::new(Phase::Moving, Head::Notice(notice), tail, self.stat.size)?;
        if self.stat.allocated < self.stat.size {
            // The head was freed, so the tail moves into a hole. Make room, and begin only if some
            // came. If it ends here, the notice says that this is text, and a newline that the tail
            // starts a line.
            let _ = self.write(0, notice.bytes());
            let _ = self
                .file
                .punch(marker.start()..marker.start() + marker.gap - 1);
            match self.file.allocate(
                FallocateFlags::FALLOC_FL_KEEP_SIZE,
                0..marker.end().min(2 * self.stat.block),
            ) {
                Err(error) if is_full(&error) => return Err(error),
                _ => {}
            }
        }
        self.write(0, &marker.encode())?;
        marked(Rewrite::new(marker, notice.bytes(), tail));
        self.complete(marker, notice.bytes(), tail)
    }

    /// Makes the file `content`, by way of a journal beside it. `marked` is as above.
    pub fn replace(&self, content: &[u8], marked: impl FnOnce(Rewrite)) -> io::Result<()> {
        let padded;
        let content = if content.len() > LENGTH {
            content
        } else {
            padded = [content, &[b'\n'; LENGTH]].concat();
            &padded
        };
        let (head, body) = content.split_at(LENGTH);
        let size = self.stat.size.max(content.len() as u64 + 1);
        let marker = Marker::new(Phase::Filling, Head::Journal, body, size)?;
        let prepared = self
            .write_journal(content)
            .and_then(|()| self.make_room(marker.end() + 1));
        if prepared.is_err() {
            self.drop_journal();
            return prepared;
        }
        self.write(0, &marker.encode())?;
        marked(Rewrite::new(marker, head, body));
        self.complete(marker, head, body)
    }

    /// Finishes a rewrite. What was appended since stays behind the body. With `leaves_gap`, so
    /// does the gap: the next cut is to drop it, with all that comes before it.
    pub fn resume(&self, found: Interrupted, leaves_gap: bool) -> io::Result<()> {
        let Interrupted {
            marker,
            head,
            mut body,
            appended,
        } = found;
        if appended == self.stat.size && appended > marker.end() {
            return self.complete(marker, &head, &body);
        }
        self.place(marker, &body)?;
        if appended == marker.end() || leaves_gap {
            return self.conclude(marker, &head);
        }
        body.extend(self.file.read(appended..self.stat.size)?);
        let marker = Marker::new(Phase::Moving, marker.head, &body, self.stat.size)?;
        self.write(0, &marker.encode())?;
        self.complete(marker, &head, &body)
    }

    fn complete(&self, marker: Marker, head: &[u8], body: &[u8]) -> io::Result<()> {
        self.place(marker, body)?;
        if self.file.read(marker.end()..marker.end() + 1)? != [0] {
            self.write(marker.end(), &[0])?;
        }
        self.write(0, &marker.in_phase(Phase::Cutting).encode())?;
        // The kernel ends the lease of a process that was frozen for long. Then someone may have
        // appended, and it is for `resume` to keep that.
        if self.file.stat()?.size != marker.end() + marker.gap {
            return Err(Errno::EAGAIN.into());
        }
        self.file.0.set_len(marker.end())?;
        self.conclude(marker, head)
    }

    /// Writes the body front to back. On a full volume, the bytes that have moved make room.
    fn place(&self, marker: Marker, body: &[u8]) -> io::Result<()> {
        let (mut done, mut step, mut freed_at) = (0, body.len(), None);
        while done < body.len() {
            let at = marker.start() + done as u64;
            match self
                .file
                .0
                .write_at(&body[done..body.len().min(done + step)], at)
            {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => done += count,
                Err(error) if is_full(&error) && freed_at.replace(done) != Some(done) => {
                    step = self.stat.block as usize;
                    self.file.punch(at..at + marker.gap)?;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn conclude(&self, marker: Marker, head: &[u8]) -> io::Result<()> {
        self.write(0, head)?;
        if marker.head == Head::Journal {
            self.drop_journal();
        }
        // A write clears setuid and setgid, and the time should stay that of the last real write.
        if self.stat.mode & 0o6000 != 0 {
            self.file
                .0
                .set_permissions(std::fs::Permissions::from_mode(self.stat.mode))?;
        }
        let nanos = self.stat.modified.0;
        let modified = TimeSpec::new(
            nanos.div_euclid(1_000_000_000),
            nanos.rem_euclid(1_000_000_000),
        );
        Ok(futimens(&self.file, &TimeSpec::UTIME_OMIT, &modified)?)
    }

    /// Makes sure that the first `length` bytes exist and have blocks. A file that must grow grows
    /// by newlines, so that a kill at this point leaves it valid.
    fn make_room(&self, length: u64) -> io::Result<()> {
        match self
            .file
            .allocate(FallocateFlags::FALLOC_FL_KEEP_SIZE, 0..length)
        {
            Err(error) if is_full(&error) => Err(error),
            _ => self.write(
                self.stat.size,
                &vec![b'\n'; length.saturating_sub(self.stat.size) as usize],
            ),
        }
    }

    fn write_journal(&self, content: &[u8]) -> io::Result<()> {
        self.drop_journal();
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let name = journal_name(self.stat.id);
        std::fs::File::from(openat(
            self.dir,
            &*name,
            flags,
            Mode::S_IRUSR | Mode::S_IWUSR,
        )?)
        .write_all(content)
    }

    /// One that stays behind is removed by a later sweep.
    fn drop_journal(&self) {
        let _ = self.dir.unlink(&journal_name(self.stat.id));
    }

    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.0.write_all_at(bytes, at)
    }
}

pub fn is_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}
